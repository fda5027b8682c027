# SPDX-License-Identifier: MIT
"""Here the clients have only a loopback, so that skopeo can reach no registry but a test's."""
import contextlib

import pytest
from support import images
from support.island import Island


@pytest.fixture(scope="session")
def image_island(new_folder):
    with contextlib.closing(Island(new_folder(), {})) as island:
        yield island


@pytest.fixture
def user(user, image_island):
    return images.maroon(user, image_island)


@pytest.fixture
def lone_user(lone_user, image_island):
    return images.maroon(lone_user, image_island)


@pytest.fixture(params=["user", "lone_user"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def busybox(new_folder):
    """The name of an image that has little else."""
    return images.Image(env=["PATH=/bin", "FROM=image", "BOTH=image"]).save(new_folder())


@pytest.fixture
def registry(image_island, closing):
    with image_island.entered():
        return closing(images.Registry())
