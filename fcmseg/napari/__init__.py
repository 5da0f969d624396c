"""The napari plugin. napari finds it through napari.yaml."""
