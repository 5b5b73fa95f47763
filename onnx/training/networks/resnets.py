"""Two-dimensional networks on a ResNet: the gate's classifiers, and DeepLabV3."""

from monai.networks.nets import ResNet
from torch import Tensor, nn
from torchvision.models.segmentation.deeplabv3 import ASPP

_BLOCKS = {18: ("basic", [2, 2, 2, 2]), 50: ("bottleneck", [3, 4, 6, 3])}


def _trunk(depth: int, *, is_full: bool) -> tuple[nn.Sequential, int]:
    """The layers before the pooling, and their number of channels."""
    block, layers = _BLOCKS[depth]
    widths = [64, 128, 256, 512] if is_full else [16, 16, 24, 32] if depth == 18 else [8, 8, 12, 16]
    net = ResNet(block, layers, widths, spatial_dims=2, n_input_channels=1, conv1_t_stride=2)
    stages = (net.layer1, net.layer2, net.layer3, net.layer4)
    return nn.Sequential(net.conv1, net.bn1, net.act, net.maxpool, *stages), net.in_planes


class Gate(nn.Module):
    """The logit that a projection shows a lesion. While it trains, it gives one for each place."""

    def __init__(self, depth: int, *, is_full: bool) -> None:
        super().__init__()
        self.trunk, width = _trunk(depth, is_full=is_full)
        self.logits = nn.Conv2d(width, 1, 1)
        nn.init.constant_(self.logits.bias, -3.0)

    def forward(self, projection: Tensor) -> Tensor:
        places = self.logits(self.trunk(projection))
        return places if self.training else places.amax(dim=(2, 3))


class DeepLab(nn.Module):
    def __init__(self, classes: int, *, is_full: bool) -> None:
        super().__init__()
        self.trunk, width = _trunk(50, is_full=is_full)
        # The last stage keeps its input's resolution, and widens its kernels instead.
        for layer in self.trunk[-1].modules():
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
                if layer.kernel_size == (3, 3):
                    layer.dilation = layer.padding = (2, 2)
        pyramid = 256 if is_full else 24
        self.head = nn.Sequential(ASPP(width, [6, 12, 18], pyramid), nn.Conv2d(pyramid, classes, 1))

    def forward(self, image: Tensor) -> Tensor:
        return nn.functional.interpolate(self.head(self.trunk(image)), image.shape[2:], mode="bilinear")
