import cv2
import numpy as np

from liverd.models.ultrasound.cleaning.repeats import without_repeats
from liverd.models.ultrasound.frames import Frame
from tests.support.ultrasound_cohorts import screens


def test_a_frozen_picture_is_kept_once_and_a_new_label_or_speckle_is_a_new_frame():
    chance, (frozen, live) = np.random.default_rng(0), (screens(20, seed)[0] for seed in (1, 2))
    labelled = cv2.putText(frozen.copy(), "LK", (200, 300), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255))
    noisy = frozen ^ chance.integers(2, size=frozen.shape, dtype=np.uint8)
    frames = [Frame(pixels, number) for number, pixels in enumerate([frozen, noisy, frozen, labelled, live, live], 1)]
    assert [frame.number for frame in without_repeats(frames)] == [1, 4, 5]
    assert len(without_repeats([Frame(np.zeros((1, 3), np.uint8))] * 3)) == 1
