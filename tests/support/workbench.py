"""A private copy of a checkpoint, to edit and compile."""

import json
import shutil
import struct

from safetensors.numpy import load_file

from packs import read_pack

FLAGS = "--target", "portable"  # the quickest to compile


def read_metadata(path):
    (data,) = [section.data for section in read_pack(path) if section.tag == b"META"]
    decoders = {
        1: lambda data: data[:-1].decode(),
        2: lambda data: struct.unpack("<I", data)[0],
        3: lambda data: round(struct.unpack("<f", data)[0], 6),
        4: lambda data: [value for (value,) in struct.iter_unpack("<I", data)],
        5: lambda data: data.decode().split("\0")[:-1],
    }
    metadata, at = {}, 0
    while at < len(data):
        kind, key_size, value_size = struct.unpack_from("<III", data, at)
        value_at = at + 16 + key_size + -key_size % 8
        key = data[at + 16 : at + 15 + key_size].decode()
        metadata[key] = decoders[kind](data[value_at : value_at + value_size])
        at = value_at + value_size + -value_size % 8
    return metadata


class Workbench:
    def __init__(self, ingotc, folder, checkpoint):
        self.ingotc = ingotc
        self.folder = folder
        self.model = folder / "model"
        self.output = folder / "out.ingot"
        self.notes = ""  # stderr of the last compile
        self.use(checkpoint)

    def use(self, checkpoint):
        shutil.rmtree(self.model, ignore_errors=True)
        shutil.copytree(checkpoint, self.model)

    def edit(self, name="config.json", /, remove=(), **changes):
        """Changes or creates one of the checkpoint's JSON files, which then has a key on each line."""
        path = self.model / name
        content = json.loads(path.read_text()) if path.exists() else {}
        kept = {key: value for key, value in content.items() if key not in remove}
        path.write_text(json.dumps(kept | changes, indent=2))

    def write(self, content, name="recipe.yaml"):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def compile(self, source=None, *flags, **options):
        """Returns the pack's bytes."""
        result = self.ingotc("compile", source or self.model, "-o", self.output, *FLAGS, *flags, **options)
        assert not result.stdout
        self.notes = result.stderr
        return self.output.read_bytes()

    def metadata(self, source=None, *flags):
        self.compile(source, *flags)
        return read_metadata(self.output)

    def weights(self, source=None, *flags):
        """The f32 tensors that the pack would hold."""
        path = self.folder / "dequantized.safetensors"
        self.notes = self.ingotc("dequantize", source or self.model, "-o", path, *flags).stderr
        return load_file(path)

    def refusal(self, source=None, *flags):
        """Returns the message of a compile that must fail, and leave the folder as it was."""
        self.output.write_bytes(b"the old pack")
        before = set(self.folder.iterdir())
        message = self.ingotc.fails("compile", source or self.model, "-o", self.output, *flags)
        assert self.output.read_bytes() == b"the old pack" and set(self.folder.iterdir()) == before
        return message
