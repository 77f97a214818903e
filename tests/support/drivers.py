"""The two software Vulkan drivers, for a process that is to see one of them alone, or neither."""

import os
from glob import glob

from support.missing import give_up

DRIVERS = {
    "llvmpipe": "/usr/share/vulkan/icd.d/lvp_icd*.json",
    "swiftshader": "/usr/lib/chromium/vk_swiftshader_icd.json",
}
# The environment of a process that is to find no adapter at all.
NO_DRIVERS = dict.fromkeys(
    ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"), os.devnull
)


def driver_files(name):
    """The value for VK_DRIVER_FILES."""
    if not (manifests := glob(DRIVERS[name])):  # noqa: PTH207
        give_up(f"{name} is missing: run `scripts/setup --tests`")
    return os.pathsep.join(manifests)
