"""Checksums of many records, slow even on PyPy. docs/pypy.md finds out why."""

MODULUS = 1_000_000_007


def checksum(record: bytes) -> int:
    total = 0
    for byte in record:
        total = total * 257 + byte
    return total % MODULUS


def main() -> None:
    records = [b"reading %d;" % number * 50 for number in range(15_000)]
    print(len({checksum(record) for record in records}), "different checksums")


if __name__ == "__main__":
    main()
