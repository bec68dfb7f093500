"""Whether the defaults are right on ordinary tables whose truth is planted."""
