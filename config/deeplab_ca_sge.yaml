# The defaults of deeplab_ca_sge.launch.py; `orchard survey --config` reads the same. The settings
# of the engine, the colour topic and the bag in config/yolofuse.yaml apply too.
/**:
  ros__parameters:
    model: deeplab_ca_sge
    weights: ""            # a file from `orchard train`; the shipped ones know land cover, not paddy
    device: auto           # auto, cpu or cuda
