"""The two software Vulkan drivers, for a process that is to see one of them alone."""

import os
from glob import glob

from support.browser import give_up

DRIVERS = {
    "llvmpipe": "/usr/share/vulkan/icd.d/lvp_icd*.json",
    "swiftshader": "/usr/lib/chromium/vk_swiftshader_icd.json",
}


def driver_files(name):
    """The value for VK_DRIVER_FILES."""
    if not (manifests := glob(DRIVERS[name])):  # noqa: PTH207
        give_up(f"{name} is missing: run `scripts/setup --tests`")
    return os.pathsep.join(manifests)
