"""Package metadata. pyproject.toml holds the build system and the tools' settings."""

import runpy
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent

setup(
    name="pgma_tf",
    version=runpy.run_path(str(ROOT / "pgma_tf" / "version.py"))["VERSION"],
    description="PGMA (Hu et al., ICLR 2019): continual learning in TensorFlow 2",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license_expression="Apache-2.0",
    python_requires=">=3.11,<3.15",
    packages=[*find_packages(include=["pgma_tf", "pgma_tf.*"]), "pgma_tf.experiments"],
    package_dir={"pgma_tf.experiments": "experiments"},
    package_data={"pgma_tf": ["py.typed"]},
    install_requires=[
        "absl-py>=2.1",
        "filelock>=3.15.1",
        "importlib_resources",  # tensorflow-datasets needs it and does not say so.
        "joblib>=1.3",
        "keras>=3.13",
        "matplotlib>=3.10",
        "ml-collections>=1.1",
        "numpy>=2.1,<2.6",  # TensorFlow 2.22.1 fails on import under NumPy 2.6.
        "openpyxl>=3.1",
        "pillow>=10.1",
        "platformdirs>=4",
        "psutil>=5.9",
        "pyarrow>=16",
        "requests>=2.31",
        "scikit-learn>=1.6",
        "scipy>=1.13",
        "tensorboard>=2.21",
        "tensorflow>=2.21",
        "tensorflow>=2.22.1; sys_platform == 'darwin'",  # 2.21 can hang there after pyarrow.
        "tensorflow-datasets>=4.9.10",
        "threadpoolctl>=3.1",
        "tqdm>=4.66",
        "urllib3>=2.0.2",  # Older ones take a transfer that was cut short for a whole one.
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22.1; sys_platform == 'linux'"],
        "pretrained": ["huggingface-hub>=0.34", "safetensors>=0.4", "tokenizers>=0.22"],
        "dev": [
            "hypothesis",
            "import-linter",
            "ipykernel",
            "mypy",
            "nbclient",
            "pandas",
            "pytest",
            "pytest-xdist",
            "ruff",
        ],
    },
    entry_points={"console_scripts": ["pgma = pgma_tf.cli:run"]},
)
