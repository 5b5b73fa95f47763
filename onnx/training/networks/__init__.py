"""Each network by name, at the papers' width or at a narrow one that a CPU can train."""

from monai.networks import nets
from torch import nn

from ..design import Size
from .compact import CompactUNet
from .kspc import KspcNet
from .resnets import DeepLab, Gate
from .vnet import VNet


def build(size: Size, inputs: int, classes: int, *, is_full: bool) -> nn.Module:
    dims = sum(length > 1 for length in size.patch)
    # A narrow network may be trained on smaller patches than it is run on, which batch statistics allow.
    norm = "instance" if is_full else "batch"
    match size.network:
        case "compact":
            return CompactUNet(dims, inputs, classes)
        case "attention-unet":
            return nets.AttentionUnet(dims, inputs, classes, (8, 16, 32, 64, 128), (2, 2, 2, 2))
        case "unet-2d":
            return nets.BasicUNet(dims, inputs, classes, (64, 128, 256, 512, 1024, 64), "relu", "batch")
        case "dynunet":
            widths = (32, 64, 128, 256, 320, 320) if is_full else (8, 16, 32, 48, 64)
            strides = [1] + [2] * (len(widths) - 1)
            return nets.DynUNet(
                dims, inputs, classes, [3] * len(widths), strides, strides[1:], widths, None, norm
            )
        case "swin-unetr":
            depths = (2, 2, 2, 2) if is_full else (1, 1, 1, 1)
            return nets.SwinUNETR(
                inputs,
                classes,
                depths=depths,
                num_heads=(3, 6, 12, 24) if is_full else (1, 2, 4, 8),
                window_size=7 if is_full else 4,
                feature_size=48 if is_full else 12,
                norm_name=norm,
            )
        case "unet":
            widths = (16, 32, 64, 128, 256) if is_full else (16, 24, 40, 56, 72)
            return nets.UNet(dims, inputs, classes, widths, (2, 2, 2, 2), num_res_units=2, norm=norm)
        case "unetr":
            width, hidden, heads = (16, 768, 12) if is_full else (4, 48, 2)
            return nets.UNETR(inputs, classes, size.patch, width, hidden, 4 * hidden, heads, norm_name=norm)
        case "vnet":
            return VNet(inputs, classes, 16 if is_full else 4)
        case "segresnet":
            return nets.SegResNet(dims, 16 if is_full else 8, inputs, classes)
        case "deeplabv3":
            return DeepLab(classes, is_full=is_full)
        case "resnet18" | "resnet50":
            return Gate(int(size.network.removeprefix("resnet")), is_full=is_full)
        case "kspc":
            return KspcNet(24 if is_full else 8)
    raise ValueError(f"there is no network {size.network}")
