"""The parts of compare.py. Each row is a function that takes a `Bench` and yields blocks of Markdown."""
