"""Every model that the training command can make."""

from dataclasses import replace
from itertools import product

from .design import Design, Shape, Size

#: The bundled models' spacing, and that of the autoPET scans, on which three of the papers trained.
_COARSE, _AUTOPET = (4.0, 4.0, 4.0), (3.0, 2.036, 2.036)
_CUBE: Shape = (96, 96, 96)
_ORGANS = ("Brain", "Left ventricle", "Liver", "Kidney", "Bladder")
_ORGAN_SHARES = {"Brain": 0.25, "Left ventricle": 0.12, "Liver": 0.08, "Kidney": 0.2, "Bladder": 0.2}

_pet_unet = Design(
    narrow=Size("compact", (96, 64, 96), _COARSE, steps=20_000),
    full=Size("dynunet", (128, 128, 128), _AUTOPET, steps=250_000),
    labels=("Brain", "Heart", "Liver", "Spleen", "Kidney", "Bladder", "Lesion", "Ureter"),
    # A network that also learns PSMA takes a tumour of the neck for a salivary gland.
    tracers=("FDG",),
    centred_on={"Lesion": 0.45, "Brain": 0.13, "Kidney": 0.08, "Bladder": 0.12},
)
_organs_3d = Design(
    narrow=Size("compact", (64, 96, 128), _COARSE, steps=3000),
    full=Size("attention-unet", (80, 400, 400), _AUTOPET, steps=25_000, batch=1),
    labels=_ORGANS,
    tracers=("FDG", "PSMA"),
    centred_on=_ORGAN_SHARES,
    rate=1.5e-3,
    blend="union",
    starts_from="pet-unet",
)
_organs_2d = Design(
    narrow=Size("compact", (192, 1, 128), _COARSE, steps=3000, batch=12),
    full=Size("unet-2d", (400, 1, 400), _AUTOPET, steps=100_000, batch=5),
    labels=_ORGANS,
    tracers=("FDG", "PSMA"),
    centred_on=_ORGAN_SHARES,
)


def _on_pet_and_ct(network: str, steps: int, training_patch: Shape | None = None, batch: int = 2) -> Design:
    narrow = Size(network, _CUBE, _COARSE, steps, batch, training_patch)
    return Design(
        narrow, Size(network, _CUBE, _AUTOPET, steps=150_000), inputs=("suv", "ct"), tumour_only=True
    )


def _gate(depth: int, plane: str, has_brain: bool) -> Design:
    def size(length: int, width: int, spacing: tuple[float, float, float], steps: int) -> Size:
        patch = (length, 1, width) if plane == "coronal" else (length, width, 1)
        return Size(f"resnet{depth}", patch, spacing, steps, batch=8)

    view = "maximum" if has_brain else "maximum_without_brain"
    return Design(size(256, 128, _COARSE, 600), size(400, 400, _AUTOPET, 20_000), view=view, scans=700)  # type: ignore[arg-type]


def _head_and_neck(network: str) -> Design:
    narrow = Size(network, _CUBE, _COARSE, steps=2000)
    full = Size(network, (192, 192, 192), (2.0, 2.0, 2.0), steps=100_000, batch=1)
    labels, shares = ("GTVp", "GTVn"), {"GTVp": 0.5, "GTVn": 0.3}
    return Design(narrow, full, labels, ("suv", "ct"), centred_on=shares, focal=True)


DESIGNS = {
    "pet-unet": _pet_unet,
    "lesion-unet": replace(
        _pet_unet,
        narrow=replace(_pet_unet.narrow, steps=4000),
        scans=1000,
        centred_on={"Lesion": 0.6},
        rate=2e-3,
        starts_from="pet-unet",
    ),
    "organs-3d": _organs_3d,
    "organs-2d": _organs_2d,
    "organs-segresnet": replace(
        _organs_3d,
        narrow=replace(_organs_3d.narrow, network="segresnet"),
        full=replace(_organs_3d.full, network="segresnet"),
        starts_from=None,
    ),
    "organs-deeplab": replace(
        _organs_2d,
        narrow=replace(_organs_2d.narrow, network="deeplabv3"),
        full=replace(_organs_2d.full, network="deeplabv3"),
    ),
    "autopet-unet": _on_pet_and_ct("dynunet", 1200, (48, 48, 48), batch=4),
    "autopet-swin": replace(_on_pet_and_ct("swin-unetr", 280, batch=1), overlap=0.25, blend="equal"),
    **{
        f"gate-resnet{depth}-{plane}{'' if has_brain else '-no-brain'}": _gate(depth, plane, has_brain)
        for depth, plane, has_brain in product((18, 50), ("coronal", "sagittal"), (True, False))
    },
    "two-step-coarse": Design(
        narrow=Size("unet", (128, 48, 64), _COARSE, steps=1500),
        full=Size("unet", (192, 192, 192), _AUTOPET, steps=100_000),
        inputs=("suv", "ct"),
        view="whole",
        tumour_only=True,
        focal=True,
    ),
    "two-step-fine": replace(
        _on_pet_and_ct("unet", 1500, (64, 64, 64), batch=3),
        inputs=("suv", "ct", "mask"),
        mask_from="two-step-coarse",
        scans=400,
        focal=True,
    ),
    **{f"head-neck-{network}": _head_and_neck(network) for network in ("unet", "unetr", "vnet")},
    "kspc-net": Design(
        narrow=Size("kspc", (32, 32, 32), _COARSE, steps=1200, batch=8),
        full=Size("kspc", (48, 48, 48), _AUTOPET, steps=10_000, batch=8),
        inputs=("suv", "mask"),
        view="around_lesion",
        mask_from="lesion-unet",
        tumour_only=True,
        rate=1e-3,
    ),
}
