"""orchard prepare"""

from orchard_perception.cli import shared


def prepare(
    model: shared.Model = None,
    weights: shared.Weights = None,
    config: shared.Config = None,
    device: shared.Device = None,
    width: shared.Width = 1280,
    height: shared.Height = 720,
) -> None:
    """Compile and cache all that the first start would, so that it is quick."""
    import numpy as np

    from orchard_perception.api import Camera, Frame, Pipeline, Settings
    from orchard_perception.frames.registration import register
    from orchard_perception.frames.rvl import decode_rvl
    from orchard_perception.frames.transforms import Transforms
    from orchard_perception.pipeline.harvest import Harvest

    settings = Settings.load(config, model=model, weights=weights, device=device)
    if settings.is_aerial:
        from orchard_perception.survey.surveyor import Surveyor

        surveyor = Surveyor(settings)
        surveyor.process(np.zeros((height, width, surveyor.card.bands), np.uint8), None)
        print(f"{settings.model} is ready on {surveyor.engine.name}")
        return
    pipeline = Pipeline(settings)
    color, camera = (
        np.zeros((height, width, 3), np.uint8),
        Camera(width, height, width, width, 0, 0),
    )
    pipeline.process(Frame(color, np.ones((height, width), np.float32), camera))
    pipeline.process(Frame(color))  # a frame without one valid reading skips the depth branch
    Harvest(pipeline.settings, Transforms())
    register(np.ones((height, width)), camera, camera, np.eye(4))
    decode_rvl(np.array([1, 1, 0x10000000], "<u4").view(np.uint8))
    print(f"{pipeline.settings.model} is ready on {pipeline.detector.engine.name}")
