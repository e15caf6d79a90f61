"""For programs that must not go on, or end, before the recorder has named all their samples so far."""

from .workspace import ROOT

# The recorder gives out a block's profile only after all that was sampled before it.
CATCH_UP = f"""
def catch_up():
    import sys
    sys.path.append({str(ROOT / "python")!r})
    import coresample
    with coresample.profile() as block: pass
    block.summary()
"""
