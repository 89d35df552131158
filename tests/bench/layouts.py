"""The same fleet in each layout: 20 roles of 150 files, and a host with a value of its own."""

from collections.abc import Callable
from pathlib import Path

from sites import ROLES, host_name, tree, write, write_layers


def reclass(root: Path, hosts: int) -> None:
    write_layers(root, templates=False)
    for role in range(ROLES):
        write(
            root,
            f"classes/role{role}.yml",
            f"applications: [role{role}]\nparameters:\n  app: {{port: {role}, url: 'x:${{app:id}}'}}\n",
        )
    for number in range(hosts):
        write(
            root,
            f"nodes/{host_name(number)}.yml",
            f"classes: [role{number % ROLES}]\nparameters:\n  app: {{id: {number}}}\n",
        )


def reclass_queries(root: Path, hosts: int) -> None:
    """Every node exports its id, and one in twenty collects the ids of another role."""
    reclass(root, hosts)
    for role in range(ROLES):
        query = "\n  peers: $[ exports:id if exports:role == 1 ]" * (role == 0)
        exports = f"exports: {{id: '${{app:id}}', role: {role}}}"
        write(
            root,
            f"classes/role{role}.yml",
            f"applications: [role{role}]\n{exports}\nparameters:\n  app: {{port: {role}}}{query}\n",
        )


def hiera(root: Path, hosts: int) -> None:
    write_layers(root, templates=False)
    levels = "".join(
        f"  - {{name: l{n}, path: '{path}.yaml'}}\n"
        for n, path in enumerate(["nodes/%{trusted.certname}", "role/%{facts.role}"])
    )
    write(root, "hiera.yaml", f"version: 5\nhierarchy:\n{levels}")
    for role in range(ROLES):
        write(
            root,
            f"data/role/role{role}.yaml",
            f"roles: [role{role}]\nurl: \"x:%{{lookup('app.id')}}\"\n",
        )
    for number in range(hosts):
        write(root, f"facts/{host_name(number)}.yaml", f"role: role{number % ROLES}\n")
        write(root, f"data/nodes/{host_name(number)}.yaml", f"app: {{id: {number}}}\n")


def terraform(root: Path, hosts: int) -> None:
    write_layers(root, templates=False)
    write(root, "common.yaml", "port: 80\n")
    for number in range(hosts):
        write(
            root,
            f"prod/hosts/{host_name(number)}.yaml",
            f"server_role: role{number % ROLES}\napp: {{id: {number}}}\n",
        )


def flacm(root: Path, hosts: int) -> None:
    write_layers(root, "OS/CentOS/4.2", "ROLES", ".whole", templates=False)
    members = (
        "".join(f"  - host{number:06}\n" for number in range(role, hosts, ROLES))
        for role in range(ROLES)
    )
    write(root, "roles.yml", "".join(f"role{role}:\n{names}" for role, names in enumerate(members)))
    for number in range(hosts):
        write(root, f"facts/{host_name(number)}.yml", "os: CentOS/4.2\n")


def tuttle(root: Path, hosts: int) -> None:
    for path, text in tree(450).items():
        write(root, f"prod/shared/{path}", text + "$tuttle:id$\n")
    members = (
        "".join(f"  hosts {host_name(number)}\n" for number in range(role, hosts, ROLES))
        for role in range(ROLES)
    )
    roles = "".join(f"role role{role}\n  has base\n{names}" for role, names in enumerate(members))
    write(
        root, "prod/Roles.conf", f"role base\n  dir top /srv/$tuttle:id$\n    tree shared\n{roles}"
    )


LAYOUTS: dict[str, Callable[[Path, int], None]] = {
    "reclass": reclass,
    "reclass with queries": reclass_queries,
    "Hiera": hiera,
    "Terraform": terraform,
    "FLACM": flacm,
    "Tuttle": tuttle,
}
