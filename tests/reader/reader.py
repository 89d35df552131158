"""A second reader of the imprint format, written from SPEC.md alone.

Usage: reader.py TOKEN_FILE MIRROR_DIR OUT_DIR
"""

import base64
import io
import json
import re
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zstandard
from blake3 import blake3
from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

Json = dict[str, Any]
MAX_TEXT = 64 << 10
MAX_KEY_SET = 16 << 10
MAX_OBJECT = 64 << 20
MAX_PLAIN = 32 << 20
# The library accepts points of small order, so they are refused here by their y coordinates.
FIELD = 2**255 - 19
ORDER_8 = 0x7A03AC9277FDC74EC6CC392CFA53202A0F67100D760B3CBA4FD84D3D706A17C7
SMALL_ORDER = {0, 1, FIELD - 1, ORDER_8, FIELD - ORDER_8}
REGULAR = (tarfile.REGTYPE, tarfile.AREGTYPE)  # Not isreg(), which lets sparse files through.


class Refused(Exception):
    """`check` is a name from the vectors' README, or `object` for one that does not match its link, key or id."""

    def __init__(self, check: str, why: str) -> None:
        super().__init__(f"{check}: {why}")
        self.check = check


def require(condition: object, check: str, why: str) -> None:
    if not condition:
        raise Refused(check, why)


@contextmanager
def parsing() -> Iterator[None]:
    """Makes malformed input a refusal, which spares a check at every field."""
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        tarfile.TarError,
        zstandard.ZstdError,
    ) as error:
        raise Refused("format", repr(error)) from error


def unbase64(text: str) -> bytes:
    require(re.fullmatch(r"[A-Za-z0-9_-]*", text), "format", "bad base64")
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))


def prf(key: bytes, *inputs: bytes) -> bytes:
    return blake3(
        b"".join(len(part).to_bytes(8, "little") + part for part in inputs), key=key
    ).digest()


def read(path: Path, limit: int) -> bytes:
    with path.open("rb") as file:
        return file.read(limit + 1)


def follow(mirror: Path, link: str, limit: int = MAX_OBJECT) -> bytes:
    require(
        re.fullmatch(r"[0-9a-f]{64}:[0-9]+", link) and int(link[65:]) <= limit,
        "format",
        f"bad link {link!r}",
    )
    name = link[:64]
    size = int(link[65:])
    data = read(mirror / "objects" / name[:2] / name[2:], size)
    require(
        len(data) == size and blake3(data).hexdigest() == name,
        "object",
        f"{name} does not match its link",
    )
    return data


def unseal(key: bytes, kind: str, fleet: str, sealed: bytes) -> bytes:
    try:
        return AESGCMSIV(key).decrypt(bytes(12), sealed, f"imprint 1 {kind} {fleet}".encode())
    except InvalidTag:
        raise Refused("object", f"the key does not open the {kind}") from None


def decompress(frame: bytes, prefix: bytes = b"") -> bytes:
    require(
        0 <= zstandard.frame_content_size(frame) <= MAX_PLAIN,
        "format",
        "content size is unstated or too large",
    )
    raw = (
        zstandard.ZstdCompressionDict(prefix, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
        if prefix
        else None
    )
    return zstandard.ZstdDecompressor(dict_data=raw).decompress(frame, allow_extra_data=False)


@parsing()
def parse_token(text: bytes) -> Json:
    require(len(text) <= MAX_TEXT, "format", "the token is too large")
    version, body, checksum = b"".join(text.split()).decode().split(".")
    require(
        version == "imprint1" and blake3(body.encode()).hexdigest()[:12] == checksum,
        "format",
        "bad token",
    )
    return json.loads(unbase64(body).decode())


@dataclass
class Statement:
    kind: str
    message: bytes
    fields: Json
    signatures: list[tuple[bytes, bytes]]

    def count(self, keys: list[str]) -> int:
        listed = {unbase64(key) for key in keys}
        return len(
            {
                key
                for key, signature in self.signatures
                if key in listed and self.valid(key, signature)
            }
        )

    def valid(self, key: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(key).verify(signature, self.message)
        except InvalidSignature:
            return False
        points = (key, signature[:32])
        return SMALL_ORDER.isdisjoint(
            int.from_bytes(point, "little") % 2**255 % FIELD for point in points
        )

    def meets(self, keys: Json) -> bool:
        return 1 <= keys["threshold"] <= self.count(keys["signers"])


def parse_statements(data: bytes) -> list[Statement]:
    envelope = re.compile(rb"(imprint ([^\n]+)\n([^\n]+)\n)((?:signed [\w-]{43} [\w-]{86}\n)*)")
    statements = []
    while data:
        if not (match := envelope.match(data)):
            raise Refused("format", "not a signed statement")
        lines = [line.split() for line in match[4].decode().splitlines()]
        signatures = [(unbase64(key), unbase64(signature)) for _, key, signature in lines]
        statements.append(
            Statement(match[2].decode(), match[1], json.loads(match[3].decode()), signatures)
        )
        data = data[match.end() :]
    return statements


def current_keys(mirror: Path, head: Json, trust: Json) -> Json:
    keys = trust["keys"]
    link = head["keys"]
    chain = []
    steps = head["keys_version"] - keys["version"]
    require(0 <= steps <= 1024, "keys", "the key set is too old or too far ahead")
    for _ in range(steps):
        require(link, "keys", "the chain ends early")
        (statement,) = parse_statements(follow(mirror, link, MAX_KEY_SET))
        require(statement.kind == "key set", "format", "not a key set")
        chain.append(statement)
        link = statement.fields.get("previous")
    require(link == trust["keys_link"], "keys", "the chain does not lead to the trusted key set")
    for statement in reversed(chain):
        new = statement.fields
        follows = new["fleet"] == keys["fleet"] and new["version"] == keys["version"] + 1
        approved = statement.meets(keys) or statement.count(keys.get("recovery", []))
        require(
            follows and approved and statement.meets(new),
            "keys",
            "a key set does not succeed the one before",
        )
        keys = new
    return keys


@parsing()
def verify_head(mirror: Path, data: bytes, trust: Json, now: int) -> Json:
    """Returns the head's fields. This reader keeps no state, so trust always starts from the token."""
    require(len(data) <= MAX_TEXT, "format", "the head is too large")
    statements = parse_statements(data)
    require(
        [each.kind for each in statements] in (["head"], ["head", "renewal"]),
        "format",
        "not a head",
    )
    head = statements[0].fields
    digest = blake3(statements[0].message).hexdigest()
    require(head["fleet"] == trust["keys"]["fleet"], "fleet", "the head is another fleet's")
    keys = current_keys(mirror, head, trust)
    require(statements[0].meets(keys), "signature", "too few valid signatures")
    if head["keys"] == trust["keys_link"]:
        same = head["serial"] == trust["serial"] and trust.get("head") in (None, digest)
        require(
            same or head["serial"] > trust["serial"],
            "serial",
            "an older head, or another with the same serial",
        )
    lineage = [(each["keys_version"], each["serial"]) for each in head.get("made_from", [])]
    serials = [*trust.get("earlier", []), trust["serial"]]
    seen = [(trust["keys"]["version"], serial) for serial in serials]
    if lineage and trust["serial"]:
        known = [*lineage, (head["keys_version"], head["serial"])]
        require(
            all(each <= lineage[0] or each in known for each in seen),
            "serial",
            "made from an older head",
        )
    expires = head["expires"]
    for renewal in statements[1:]:
        if renewal.fields["head"] == digest and renewal.count(
            keys["signers"] + keys.get("refreshers", [])
        ):
            expires = max(expires, renewal.fields["expires"])
    require(now <= expires, "expired", f"the head expired at {expires}")
    return head


def rows(data: bytes, width: int) -> list[bytes]:
    require(len(data) % width == 0, "format", "the index is cut short")
    return [data[start : start + width] for start in range(0, len(data), width)]


def text_link(binary: bytes) -> str:
    return f"{binary[:32].hex()}:{int.from_bytes(binary[32:], 'big')}"


def find_bundle(mirror: Path, index: Json, locator: bytes) -> str:
    if "hosts" in index:
        table = unbase64(index["hosts"])
    else:
        shards = rows(unbase64(index["shards"]), 36)
        table = follow(
            mirror, text_link(shards[int.from_bytes(locator[:2], "big") * len(shards) // 65536])
        )
    for row in rows(table, 52):
        if row[:16] == locator:
            return text_link(row[16:])
    raise Refused("not-in-release", "the index has no row for this host")


def check_path(path: str) -> str:
    root, *parts = path.encode().split(b"/")
    good = parts and all(1 <= len(part) <= 255 and part not in (b".", b"..") for part in parts)
    good = (
        good and not root and len(path.encode()) <= 4001 and not re.search(r"[\x00-\x1f\x7f]", path)
    )
    require(good, "format", f"bad path {path!r}")
    return path


def members(pack: bytes) -> list[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(pack), mode="r:", encoding="utf-8") as tar:
        require(
            all(member.type in REGULAR for member in tar),
            "format",
            "a member is not a regular file",
        )
        return [
            (member.name, pack[member.offset_data : member.offset_data + member.size])
            for member in tar
        ]


def parse_pack(pack: bytes) -> list[tuple[str, Json, bytes]]:
    """Returns each item that has bytes: its member's name, its fields, and the bytes unless they are in pieces."""
    (first, text), *rest = members(pack)
    require(first == "index.json", "format", "the pack does not start with its index")
    index = json.loads(text.decode())
    items = []
    for entry in index.get("entries", []):
        path = check_path(entry["path"])
        kind = entry.get("kind", "file")
        require(0 <= entry.get("mode", 0) <= 4095, "format", f"bad mode for {path}")
        if kind in ("file", "append"):
            items.append(("root" + path, entry))
        else:
            known = kind in ("directory", "atomic_directory", "absent") or isinstance(
                kind["symlink"], str
            )
            require(known and not entry.get("pieces"), "format", f"bad kind for {path}")
    for script in index.get("scripts", []):
        items.append(
            (
                "scripts" + check_path("/" + script["layer"]) + check_path("/" + script["name"]),
                script,
            )
        )
    expected = [name for name, item in items if not item.get("pieces")]
    require(
        [name for name, _ in rest] == expected,
        "format",
        "the pack's members do not match its index",
    )
    bodies = (body for _, body in rest)
    return [(name, item, b"" if item.get("pieces") else next(bodies)) for name, item in items]


class Bundle:
    """The host's bundle under a verified head."""

    @parsing()
    def __init__(self, token: Json, mirror: Path, head: bytes, now: int) -> None:
        self.mirror = mirror
        self.fleet = token["trust"]["keys"]["fleet"]
        key = unbase64(token["key"])
        release = json.loads(
            follow(mirror, verify_head(mirror, head, token["trust"], now)["releases"]["1"])
        )
        self.link = find_bundle(mirror, release["index"], prf(key, b"locator")[:16])
        plain = decompress(
            unseal(prf(key, b"bundle"), "bundle", self.fleet, follow(mirror, self.link))
        )
        content, deliveries, rest = plain.split(b"\n")
        require(not rest, "format", "the bundle is not two lines")
        self.id = prf(key, b"bundle id", content).hex()
        self.content = json.loads(content)
        self.deliveries = json.loads(deliveries)
        require(
            (self.content["fleet"], self.content["host"]) == (self.fleet, token["host"]),
            "format",
            "wrong host",
        )

    def open(self, kind: str, source: Json) -> bytes:
        return unseal(
            unbase64(source["key"]), kind, self.fleet, follow(self.mirror, source["link"])
        )

    @parsing()
    def pack(self, pack_id: str, base: bytes | None = None) -> bytes:
        """With `base`, the pack that the delivery's patch starts from, takes the patch in place of the link."""
        delivery = self.deliveries[pack_id]
        if base is None:
            pack = decompress(self.open("pack", delivery))
        else:
            body = delivery["patch"]["body"]
            frame = (
                unbase64(body["inline"]) if "inline" in body else self.open("patch", body["object"])
            )
            pack = decompress(frame, base)
        require(
            blake3(pack).hexdigest() == pack_id, "object", f"pack {pack_id} does not match its id"
        )
        return pack

    def piece(self, pack_id: str) -> bytes:
        ((name, body),) = members(self.pack(pack_id))
        require(name == "piece", "format", f"pack {pack_id} is not a piece")
        return body

    @parsing()
    def files(self) -> dict[str, bytes]:
        """The bytes of each `file` and `append` entry. Scripts are checked, and then dropped."""
        claims: dict[str, list[tuple[str, bytes]]] = {}
        for scope in self.content["scopes"]:
            for pack_id in scope["packs"]:
                for name, item, body in parse_pack(self.pack(pack_id)):
                    body += b"".join(map(self.piece, item.get("pieces", [])))
                    if name.startswith("root/"):
                        claims.setdefault(item["path"], []).append((item.get("kind", "file"), body))
        files = {}
        for path, claim in claims.items():
            appends = all(kind == "append" for kind, _ in claim)
            require(appends or len(set(claim)) == 1, "format", f"{path} is claimed in two ways")
            files[path] = b"".join(body for _, body in dict.fromkeys(claim))
        return files


def main(token_file: Path, mirror: Path, out: Path) -> None:
    bundle = Bundle(
        parse_token(read(token_file, MAX_TEXT)),
        mirror,
        read(mirror / "head", MAX_TEXT),
        int(time.time()),
    )
    # All is verified before the first write. Symlinks are never made, so no path can lead out of OUT_DIR.
    for path, body in bundle.files().items():
        target = out / path[1:]
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch(0o600)  # Any file may be a secret.
        target.write_bytes(body)
    print(bundle.id)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        main(*map(Path, sys.argv[1:]))
    except (Refused, OSError) as error:
        sys.exit(f"reader: {error}")
