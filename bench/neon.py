"""The instructions that `hash` takes for each element on aarch64, counted under qemu."""

from corners import HASHED

# isort: split
from aarch64 import instructions_an_element


def main() -> None:
    print("| instructions an element | all | on vectors |\n|---|---|---|")
    for what, flags in HASHED.items():
        counts = instructions_an_element(flags)
        on_vectors = sum(count for (_, is_vector), count in counts.items() if is_vector)
        print(f"| {what} | {sum(counts.values()):.1f} | {on_vectors:.1f} |")


if __name__ == "__main__":
    main()
