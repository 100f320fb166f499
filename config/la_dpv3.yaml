# The defaults of la_dpv3.launch.py; `orchard survey --config` reads the same. The settings of the
# engine, the colour topic and the bag in config/yolofuse.yaml apply too.
/**:
  ros__parameters:
    model: la_dpv3
    weights: ""            # a file from `orchard train`; empty for the shipped weights
    device: auto           # auto, cpu or cuda
    crown_width_m: 4.0     # of a usual tree; with the pixel size, it sets the network's scale
    # pixel_size_m: 0.05   # on the ground: the height above it over the focal length in pixels
    splitting: cores       # or mixture: the paper's way alone, which splits along rows only
