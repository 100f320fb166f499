# The defaults of harvest.launch.py, beside the model's. Change them as config/yolofuse.yaml says.
/**:
  ros__parameters:
    target_frame: odom           # fixed to the ground, or the arm's base on a parked robot
    map:
      # cameras: [left, right]   # the namespaces of several cameras that feed one map
      confirm_sightings: 3
      drop_misses: 3             # frames in a row that see through a fruit's place
      transform_wait_s: 0.5      # for a transform that comes later than its image
      stale_after_s: 1.0         # without a mapped frame for this long, next_pick gives no target
      publish_radius_m: 5.0      # `map` holds the fruit this near to the camera
    gripper:
      radius_m: 0.03             # the cylinder that must be free, from the fruit's centre outwards
      approach_m: 0.12           # from the pre-grasp pose to the fruit's skin
      max_angle_deg: 45.0        # between the approach and the camera's axis
      frame: ""                  # of body_box_m; empty for the camera's optical frame
      # Least x, y, z, then greatest. Depth readings in this box are the robot itself.
      body_box_m: [-0.1, -0.1, 0.0, 0.1, 0.1, 0.15]
    picking:
      arm_frame: ""              # reach is measured from its origin; empty for the camera
      min_reach_m: 0.2
      max_reach_m: 1.3
      max_std_m: 0.008           # of the centre, in its worst direction
      min_mean_score: 0.55       # a doubtful fruit is worth counting, but not reaching for
      # labels: [ripe]           # the classes to pick, of a model that has several; else all
      min_diameter_m: 0.05
      min_blush: 0.0             # the share of red skin; 0 for green and yellow cultivars
      # A fruit gets the first grade whose diameter and blush it reaches.
      grade_names: [large, medium, small]
      grade_diameters_m: [0.08, 0.065, 0.0]
      grade_blushes: [0.0, 0.0, 0.0]
      reservation_s: 30.0
      max_attempts: 2
      free_space_s: 20.0         # how long space that was seen free is trusted, once it is hidden
