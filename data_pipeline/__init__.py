"""Everything on disk: audio, features, tables, taxonomies, data sets, shards and checkpoints."""
