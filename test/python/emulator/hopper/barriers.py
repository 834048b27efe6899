"""Random legal histories of one mbarrier, with its phase observed after every step."""

import numpy as np

from .case import Case, seeded

STEPS = 60


def mbarrier(rng):
    expected = pending = rng.randint(1, 5)
    owed = 0
    lines = [f"INIT(full, {expected})"]
    for step in range(STEPS):
        size, count = 16 * rng.randint(1, 4), rng.randint(1, max(1, pending))
        # Each choice is an instruction, its arrivals, and the bytes that it adds to those owed.
        choices = [(f"expect_tx.shared::cta.b64 [full], {size}", 0, size)]
        if owed > 0:
            choices += [(f"complete_tx.shared::cta.b64 [full], {owed}", 0, -owed)] * 3
        if pending:
            early = (f"complete_tx.shared::cta.b64 [full], {size}", 0, -size)
            choices.append(early)
        if pending > count or (pending and owed >= 0):
            choices += [(f"arrive.shared::cta.b64 _, [full], {count}", count, 0)] * 3
        if pending:
            size = max(size, -owed) if owed >= 0 else -owed
            choices += [(f"arrive.expect_tx.shared::cta.b64 _, [full], {size}", 1, size)] * 2
        if pending > count and owed >= 0:
            choices.append((f"arrive_drop.shared::cta.b64 _, [full], {count}", count, 0))
        text, arrivals, more = rng.choice(choices)
        pending, owed = pending - arrivals, owed + more
        expected -= arrivals * ("drop" in text)
        if pending == owed == 0:
            pending = expected
        lines.append(f"mbarrier.{text};")
        for parity in (0, 1):
            lines.append(
                f"mbarrier.test_wait.parity.shared::cta.b64 %p0, [full], {parity};"
                f" selp.u32 %r0, 1, 0, %p0; st.global.u8 [%out+{2 * step + parity}], %r0;"
            )
    body = "\n".join(["IF(%t, eq, 0)", *lines, "ENDIF"])
    return Case(body, np.zeros(16, np.uint8), np.zeros((STEPS, 2), np.uint8))


CASES = seeded(16, mbarrier)
