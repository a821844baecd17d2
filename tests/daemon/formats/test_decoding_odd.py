"""Video, very large clips, and pixels that are not laid out as their header says."""

import subprocess
from io import BytesIO

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import generate_frames

from liverd.config.operation import Limits
from liverd.daemon.formats.dicom.decoding import MAX_FRAMES, FrameDecoder, Undecodable, decode_frames
from liverd.daemon.simulation.datasets import ultrasound_dataset
from liverd.models.ultrasound.cleaning import clean_frame
from liverd.models.ultrasound.frames import CleanFrame, Region, RegionKind
from liverd.models.ultrasound.results import SetAside
from tests.support.environment import program, real_data
from tests.support.screens import encapsulated, file_of, rgb, screen

GREY = screen()
CLIP_FRAMES = 40
VIDEOS = {
    "mpeg-2 in a transport stream": (uid.MPEG2MPHL, "-c:v mpeg2video -q:v 2 -bf 2 -f mpegts"),
    "bare mpeg-2": (uid.MPEG2MPML, "-c:v mpeg2video -q:v 2 -f mpeg2video"),
    "h.264 in mp4": (uid.MPEG4HP41, "-c:v libx264 -preset veryfast -crf 12 -f mp4"),
    "hevc in mp4": (uid.HEVCMP51, "-c:v libx265 -preset ultrafast -crf 12 -x265-params log-level=none -f mp4"),
}


def decoded(content, limits=None, **options):
    return decode_frames(content, limits or Limits(), **options)


def numbered(number):
    """A screen whose corner tells its frame's number, with a red mark beside it."""
    pixels = rgb(GREY)
    pixels[:32, :32], pixels[:32, 32:64] = 5 * number, (200, 30, 30)
    return pixels


def video(folder, options):
    command = f"-v error -f rawvideo -pix_fmt rgb24 -s 640x480 -i - -pix_fmt yuv420p -threads 1 {options}".split()
    frames = b"".join(numbered(number).tobytes() for number in range(1, CLIP_FRAMES + 1))
    subprocess.run([program("ffmpeg"), *command, folder / "clip"], input=frames, check=True)
    return (folder / "clip").read_bytes()


def as_clip(content, syntax, pixels=None):
    attributes = {"NumberOfFrames": CLIP_FRAMES, "PhotometricInterpretation": "YBR_PARTIAL_420"}
    return encapsulated(rgb(GREY) if pixels is None else pixels, [content], syntax, 3, False, **attributes)


@pytest.mark.parametrize("kind", VIDEOS)
def test_a_video_is_sampled_like_any_clip(tmp_path, kind):
    syntax, options = VIDEOS[kind]
    clip = as_clip(video(tmp_path, options), syntax)
    found = decoded(clip)
    assert (len(found.frames), found.failed_frames, found.frame_count) == (MAX_FRAMES, 0, CLIP_FRAMES)
    for frame in (*found.frames, *decoded(clip, only=CLIP_FRAMES).frames):
        assert round(frame.pixels[8:24, 8:24].mean() / 5) == frame.number
        assert cv2.absdiff(frame.pixels, numbered(frame.number)).mean() < 2
    assert found.frames[0].pixels[16, 48] == pytest.approx((200, 30, 30), abs=8)
    assert isinstance(clean_frame(found.frames[-1]), CleanFrame)


def test_a_video_gives_the_same_sample_after_its_ends(tmp_path):
    syntax, options = VIDEOS["bare mpeg-2"]
    decoder = FrameDecoder(BytesIO(as_clip(video(tmp_path, options), syntax)), Limits())
    ends, frames = decoder.ends(), decoder.sample().frames
    assert [frame.number for frame in ends] == [frames[0].number, frames[-1].number] and len(frames) == MAX_FRAMES
    assert [round(frame.pixels[8:24, 8:24].mean() / 5) for frame in frames] == [frame.number for frame in frames]


def test_a_video_that_is_cut_short_misdescribed_or_of_another_format(tmp_path):
    content = video(tmp_path, "-c:v mpeg2video -q:v 2 -g 5 -f mpegts")
    found = decoded(as_clip(content[: len(content) // 2], uid.MPEG2MPHL))
    assert 10 < len(found.frames) < 22 and found.failed_frames == MAX_FRAMES - len(found.frames)
    with pytest.raises(Undecodable, match="contradicts the header"):
        decoded(as_clip(content, uid.MPEG2MPHL, rgb(GREY[:100])))
    with pytest.raises(Undecodable) as refusal:
        decoded(as_clip(content, uid.MPEG2MPHL, rgb(GREY[:100])), Limits().model_copy(update={"frame_megapixels": 0.1}))
    assert refusal.value.reason is SetAside.TOO_LARGE
    (tmp_path / "clip").unlink()
    for other in (bytes(64), video(tmp_path, "-frames:v 40 -c:v mjpeg -f avi")):
        with pytest.raises(Undecodable, match="the video is damaged"):
            decoded(as_clip(other, uid.MPEG4HP41))


@pytest.mark.parametrize("resolutions", [1, 6])
def test_a_full_hd_jpeg_2000_clip_keeps_its_coordinates_and_a_chosen_frame_is_exact(resolutions):
    pixels = cv2.resize(GREY, (1921, 1081), interpolation=cv2.INTER_CUBIC)
    Image.fromarray(pixels).save(stream := BytesIO(), "JPEG2000", no_jp2=True, num_resolutions=resolutions)
    region = Region(RegionKind.TISSUE, 10, 20, 1900, 1060, 0.02)
    count = 64 if resolutions > 1 else 2
    clip = encapsulated(
        pixels, [stream.getvalue()] * count, uid.JPEG2000Lossless, NumberOfFrames=count, regions=[region]
    )
    frames, (exact,) = decoded(clip).frames, decoded(clip, only=2).frames
    assert np.array_equal(exact.pixels, pixels) and len(frames) == min(count, 8)
    assert frames[0].regions == (region,) and cv2.absdiff(frames[0].pixels, pixels).mean() < 1
    assert clean_frame(frames[0]).mask.sum() == pytest.approx(clean_frame(exact).mask.sum(), rel=0.01)


def test_jpeg_ls_with_its_pad_byte_before_the_end_marker():
    dataset = ultrasound_dataset(GREY)
    dataset.compress(uid.JPEGLSLossless)
    stream = next(generate_frames(dataset.PixelData, number_of_frames=1))
    padded = stream[: stream.rindex(b"\xff\xd9")] + b"\0\xff\xd9"
    assert np.array_equal(decoded(encapsulated(GREY, [padded], uid.JPEGLSLossless)).frames[0].pixels, GREY)


def test_padded_rows_are_not_sheared_and_an_unknowable_layout_is_refused():
    odd = GREY[:, :-1].copy()
    assert np.array_equal(decoded(file_of(ultrasound_dataset(odd, PixelData=GREY.tobytes()))).frames[0].pixels, odd)
    pairs = np.concatenate([GREY.reshape(-1, 2), np.full((GREY.size // 2, 2), 128, np.uint8)], axis=1).tobytes()
    subsampled = ultrasound_dataset(rgb(odd), PhotometricInterpretation="YBR_FULL_422", PixelData=pairs)
    assert np.array_equal(decoded(file_of(subsampled)).frames[0].pixels, rgb(odd))
    subsampled.PixelData = pairs[: 2 * odd.size]
    with pytest.raises(Undecodable, match="odd width"):
        decoded(file_of(subsampled))


def test_the_real_odd_files_give_a_fan():
    paths = list(real_data("odd-dicom").glob("*.dcm"))
    assert paths and all(isinstance(clean_frame(decoded(path).frames[0]), CleanFrame) for path in paths)
