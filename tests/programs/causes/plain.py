import gc
import re

from pace import rounds


def main():
    words = [str(number) for number in range(20000)]
    numbers, known, text = tuple(range(20000)), set(words), "word " * 20000
    for _ in rounds():
        found = "absent" in words  # is linear_search
    for _ in rounds():
        found = numbers.index(19999)  # is linear_search
    for _ in rounds():
        found = known.issuperset(words)  # not linear_search
    for _ in rounds():
        found = re.search(r"\d", text)  # not bytecode
    for _ in rounds():
        found = sorted(numbers, reverse=True)  # not bytecode
    total = 0.5
    for _ in rounds():
        for _ in range(5000):
            total = (total * total + total) * 0.25 + 0.5 * total - total * 0.125  # is bytecode
    for _ in rounds(0.3):
        for _ in range(500):
            try:
                int("no number")  # is exceptions
            except ValueError:
                pass
    block, target = bytes(1 << 20), bytearray(1 << 20)
    view = memoryview(target)
    for _ in rounds():
        view[:] = block  # is copying, not page_faults
    queue = words * 5
    for _ in rounds():
        queue.append(queue.pop(0))  # is copying
    with open("/dev/zero", "rb", buffering=0) as zeros:
        for _ in rounds(0.3):
            zeros.readinto(target)  # is system_calls, not page_faults
    kept = []
    for _ in rounds(0.3):
        kept.append(bytearray(4 << 20) if len(kept) < 100 else kept.clear())  # is page_faults
    nodes = [[] for _ in range(100000)]
    for _ in rounds():
        gc.collect()  # is garbage_collection
    import decimal, email.message, http.client, unittest  # noqa: E401, F401, I001  # is importing

    return found, nodes


main()
