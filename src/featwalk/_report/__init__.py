"""An assessment, shown to people: `data`, then `charts` and `reasons`, then the `page`."""
