"""The kinds of node, the actions between them, and the direction in which each action carries information."""

from enum import IntEnum

import numpy as np


class Kind(IntEnum):
    """The numbers are those of saved graphs, so they never change."""

    PROCESS = 0
    FILE = 1
    SOCKET = 2  # the far end, as address:port
    REGISTRY = 3
    PIPE = 4
    DOMAIN = 5
    MEMORY = 6


class Action(IntEnum):
    """What an actor does to a target. The numbers are those of saved graphs, so they never change."""

    START = 0  # the parent starts the child; the detail is the child's integrity level
    EXECUTE = 1  # the process runs the file as its image
    LOAD = 2  # the detail is the signer, or "unsigned"
    OPEN = 3
    READ = 4
    WRITE = 5  # creating a file too
    DELETE = 6
    RENAME = 7  # the target has the new name; the detail is the old one
    MODIFY = 8  # times, rights, owner, or a process's image
    CONNECT = 9  # the detail is the protocol and the server's port, as tcp/445
    ACCEPT = 10  # the same, so here the port is the local one
    SEND = 11
    RECEIVE = 12
    DNS = 13  # the detail is the answer
    REGISTRY_CREATE = 14
    REGISTRY_SET = 15  # the detail is the value
    REGISTRY_DELETE = 16
    PIPE_CREATE = 17
    PIPE_CONNECT = 18
    REMOTE_THREAD = 19  # the detail is the start module, and empty where none backs the code
    ACCESS = 20  # opens another process; has a mask, and the detail is the call trace
    STOP = 21
    OTHER = 22  # the detail is the log's own word for it


_TWO_WAY = {Action.CONNECT, Action.ACCEPT, Action.DNS, Action.PIPE_CREATE, Action.PIPE_CONNECT}
_INWARD = {Action.EXECUTE, Action.LOAD, Action.OPEN, Action.READ, Action.RECEIVE}
_TO_ACTOR = np.array([action in _INWARD | _TWO_WAY for action in Action])
_TO_TARGET = np.array([action not in _INWARD | {Action.OTHER} for action in Action])

_READS_PROCESS = 0x10 | 0x40 | 0x80  # its memory, its handles, or a clone of it
_CHANGES_PROCESS = 0x1 | 0x2 | 0x8 | 0x20 | 0x40 | 0x200 | 0x800


def flows_to_target(action: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Which edges carry information from their actor to their target."""
    return _TO_TARGET[action] & ((action != Action.ACCESS) | (mask == 0) | (mask & _CHANGES_PROCESS != 0))


def flows_to_actor(action: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Which edges carry information from their target to their actor. An unknown mask may grant anything."""
    return _TO_ACTOR[action] | ((action == Action.ACCESS) & ((mask == 0) | (mask & _READS_PROCESS != 0)))


_KINDS = {kind.name.lower(): kind for kind in Kind} | {
    word: kind
    for kind, words in {
        Kind.PROCESS: "shell subject thread task",
        Kind.FILE: "module dir directory link",
        Kind.SOCKET: "flow netflow ip",
        Kind.REGISTRY: "key",
        Kind.PIPE: "unnamedpipe",
    }.items()
    for word in words.split()
}
_ACTIONS = {action.name.lower(): action for action in Action} | {
    word: action
    for action, words in {
        Action.START: "fork vfork clone command unit",
        Action.EXECUTE: "exec execve",
        Action.LOAD: "loadlibrary mmap",
        Action.READ: "recvfrom recvmsg",
        Action.WRITE: "sendto sendmsg message create create_object update truncate link",
        Action.DELETE: "unlink",
        Action.MODIFY: "modify_file_attributes modify_process change_principal mprotect",
        Action.STOP: "exit terminate signal",
    }.items()
    for word in words.split()
}
_BY_TARGET = {
    (Action.EXECUTE, Kind.PROCESS): Action.START,
    (Action.OPEN, Kind.PROCESS): Action.ACCESS,
    (Action.READ, Kind.SOCKET): Action.RECEIVE,
    (Action.WRITE, Kind.SOCKET): Action.SEND,
    (Action.START, Kind.SOCKET): Action.CONNECT,
    (Action.WRITE, Kind.REGISTRY): Action.REGISTRY_SET,
    (Action.DELETE, Kind.REGISTRY): Action.REGISTRY_DELETE,
}


def kind_named(word: str) -> Kind | None:
    """The kind for one of our own words or DARPA's (FLOW, SHELL), in any case."""
    return _KINDS.get(word.lower())


def action_named(word: str, source: Kind, target: Kind) -> tuple[Action, bool]:
    """The action for one of our own words or DARPA's (EVENT_RECVMSG), and whether the actor is the link's target."""
    word = word.lower().removeprefix("event_")
    if source != Kind.PROCESS and target == Kind.PROCESS:  # drawn the way that the information went
        action = _ACTIONS.get(word, Action.OTHER)
        if source == Kind.FILE and (word.startswith("create") or action == Action.START):
            return Action.EXECUTE, True
        action = Action.READ if action in (Action.WRITE, Action.START) else action
        return _BY_TARGET.get((action, source), action), True
    if word.startswith("create") and target == Kind.PROCESS:
        return Action.START, False
    return act_on(_ACTIONS.get(word, Action.OTHER), target), False


def act_on(action: Action, target: Kind) -> Action:
    """A general action in the words for this target: to write to a socket is to send."""
    return _BY_TARGET.get((action, target), action)
