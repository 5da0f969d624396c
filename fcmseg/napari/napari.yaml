name: fcmseg
display_name: fcmseg
categories: [Segmentation]
contributions:
  commands:
    - id: fcmseg.segment
      title: Segment with fuzzy c-means
      python_name: fcmseg.napari.widget:segment_layer
    - id: fcmseg.paint
      title: Segment by painting strokes
      python_name: fcmseg.napari.painting:PaintingWidget
  widgets:
    - command: fcmseg.segment
      display_name: Fuzzy c-means
      autogenerate: true
    - command: fcmseg.paint
      display_name: Paint classes
  menus:
    napari/layers/segment:
      - command: fcmseg.segment
      - command: fcmseg.paint
