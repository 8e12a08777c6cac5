"""Everything that is stored. Other packages use it through these names."""

from pgma_tf.storage.arrays import (
    Arrays,
    digest,
    pack_texts,
    read_arrays,
    read_cached,
    under_prefix,
    unpack_texts,
    with_prefix,
    write_arrays,
)
from pgma_tf.storage.atomic import atomic_file, write_text
from pgma_tf.storage.bundles import read_bundle, remove_bundle, write_bundle
from pgma_tf.storage.json_files import read_json, write_json
from pgma_tf.storage.outputs import output_file, write_outputs
from pgma_tf.storage.paths import (
    LOCK,
    cache_dir,
    damaged,
    failed,
    for_tensorflow,
    locked,
    remove,
    user_path,
)
