"""Results, shown to people: as `text`, in `charts`, and on a `page`."""
