"""The queries, keys and values that GPT-2 computes on real text.

`python -m conformance.gpt2 FILE.npz` saves them, for a machine with no network: there, set
ATTN_TEST_GPT2 to that file.
"""

import functools
import os
import sys

import numpy as np

MODEL = "openai-community/gpt2"
LAYERS = 12

# Abraham Lincoln, 1863.
TEXT = """\
Four score and seven years ago our fathers brought forth on this continent, a new nation, \
conceived in Liberty, and dedicated to the proposition that all men are created equal.

Now we are engaged in a great civil war, testing whether that nation, or any nation so conceived \
and so dedicated, can long endure. We are met on a great battle-field of that war. We have come \
to dedicate a portion of that field, as a final resting place for those who here gave their lives \
that that nation might live. It is altogether fitting and proper that we should do this.

But, in a larger sense, we can not dedicate, we can not consecrate, we can not hallow this \
ground. The brave men, living and dead, who struggled here, have consecrated it, far above our \
poor power to add or detract. The world will little note, nor long remember what we say here, but \
it can never forget what they did here. It is for us the living, rather, to be dedicated here to \
the unfinished work which they who fought here have thus far so nobly advanced. It is rather for \
us to be here dedicated to the great task remaining before us, that from these honored dead we \
take increased devotion to that cause for which they gave the last full measure of devotion, that \
we here highly resolve that these dead shall not have died in vain, that this nation, under God, \
shall have a new birth of freedom, and that government of the people, by the people, for the \
people, shall not perish from the earth."""


@functools.cache
def projections():
    """float16 [layer, token, 3, head, 64]."""
    if saved := os.environ.get("ATTN_TEST_GPT2"):
        return np.load(saved)["projections"]
    import torch
    from transformers import AutoModel, AutoTokenizer

    model, outputs = AutoModel.from_pretrained(MODEL).eval(), []
    for block in model.h:
        block.attn.c_attn.register_forward_hook(lambda module, inputs, out: outputs.append(out))
    with torch.no_grad():
        model(**AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt"))
    return torch.cat(outputs).half().numpy().reshape(LAYERS, -1, 3, 12, 64)


def layer(index, dtype):
    fused = projections()[index : index + 1].astype(dtype)
    return dict(q=fused[:, :, 0], k=fused[:, :, 1], v=fused[:, :, 2], causal=True)


if __name__ == "__main__":
    np.savez_compressed(sys.argv[1], projections=projections())
