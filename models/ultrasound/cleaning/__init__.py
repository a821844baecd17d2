"""From a scanner's screen to the fan alone."""

import cv2
import numpy as np

from liverd.models.ultrasound.frames import CleanFrame, Frame
from liverd.models.ultrasound.results import SetAside

VERSION = 0


def clean_frame(frame: Frame) -> CleanFrame | SetAside:
    grey = frame.pixels if frame.pixels.ndim == 2 else cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY)
    lit = cv2.morphologyEx((grey > 4).astype(np.uint8), cv2.MORPH_OPEN, np.ones((13, 13), np.uint8))
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return SetAside.EMPTY
    hull = cv2.convexHull(max(contours, key=cv2.contourArea))[:, 0]
    left, top, width, height = cv2.boundingRect(hull)
    mask = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), hull - (left, top), 1)
    first, last = mask.argmax(1), width - mask[:, ::-1].argmax(1)
    rows = np.arange(height // 10, height // 2)
    slope, start = np.polyfit(rows, (last - first)[rows], 1)
    apex = (float((first + last)[rows].mean() / 2), float(-start / max(slope, 0.01)))
    outline = tuple((float(x), float(y)) for x, y in cv2.approxPolyDP(hull, 2, True)[:, 0])
    return CleanFrame(grey[top : top + height, left : left + width] * mask, mask > 0, outline, apex)
