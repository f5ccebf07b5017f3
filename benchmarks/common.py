"""What the jobs of both sides work with."""

TARGETS = [
    "llvm -mcpu=skylake",
    "cuda -arch=sm_80 -libs=cudnn,cublas",
    "nvidia/geforce-rtx-3090",
    '{"kind": "c"}',
] * 50
PLANNED_FOR = ["cuda -arch=sm_80 -host=c", "c -host=c"]
LAYERS = "nn.bias_add(nn.dense(%x, %w), %b)", "nn.bias_add(nn.conv2d(%x, %w), %b)"
SILU, SILU_SPELLED_OUT = "multiply(%x, sigmoid(%x))", "divide(%x, add(exp(negative(%x)), 1f))"
EXAMPLES = 300
#: What the made-up accelerator takes.
OFFLOADED = [
    "nn.conv2d",
    "nn.dense",
    "nn.batch_matmul",
    "nn.bias_add",
    "nn.relu",
    "add",
    "multiply",
    "reshape",
]


def stored(folder, name):
    return (folder / name).read_text() if (folder / name).exists() else None
