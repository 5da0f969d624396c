name: fcmseg
display_name: fcmseg
categories: [Segmentation]
contributions:
  commands:
    - id: fcmseg.segment
      title: Segment with fuzzy c-means
      python_name: fcmseg.napari.widget:segment_layer
  widgets:
    - command: fcmseg.segment
      display_name: Fuzzy c-means
      autogenerate: true
  menus:
    napari/layers/segment:
      - command: fcmseg.segment
