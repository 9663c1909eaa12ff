"""The shell code that runs in containers. But for `read` and `write`, it needs only builtins."""

from __future__ import annotations

import posixpath
import re

from agentcompass.api import Command

MARKER = "AGENTCOMPASS_COMMAND"
_MAX_ARGUMENT = 100_000  # Linux takes 128 KiB in one argument.
_UNSAFE_FOR_PRINTF = re.compile(rb"[^\n -~]|['%\\]|\A-")

# Process 1, which no signal from inside can kill. It reaps orphans while it waits for the control
# shell, restarts that if an agent kills it, and ends when stdin closes.
MAIN = "until sh; do :; done"

# The first thing that a kept shell reads. Its own complaints go nowhere; 3 is the real stderr.
GREETING = rb"""
trap : HUP INT QUIT TERM USR1 USR2 ALRM
exec 3>&2 2>/dev/null
ac_shell=sh; command -v bash >/dev/null && ac_shell=bash
ac_path=$(command -v $ac_shell)
ac_setsid=$(command -v setsid)
ac_seen=' '

# Sets ac_oom to the number of processes that the kernel has killed for memory.
ac_count_oom() {
  ac_oom=0
  for ac_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ -r $ac_file ] || continue
    while read -r ac_key ac_value; do
      [ "$ac_key" = oom_kill ] && ac_oom=$ac_value
    done < $ac_file
  done
}

# Sets ac_held to 1 if some process may still write to this shell's output. One that cannot be
# inspected, or that vanished and may have left a child, counts as doing so.
ac_find_holders() {
  ac_held=0 ac_now=' '
  for ac_proc in /proc/[0-9]*; do
    ac_now="$ac_now$ac_proc "
    case $ac_seen in *" $ac_proc "*) continue ;; esac
    for ac_fd in $ac_proc/fd/*; do
      if [ $ac_fd -ef /proc/$$/fd/1 ] || [ $ac_fd -ef /proc/$$/fd/3 ]; then ac_held=1; fi
    done
    [ -e $ac_proc/root ] || ac_held=1
  done
  [ $ac_held = 1 ] || ac_seen=$ac_now
}

for ac_proc in /proc/[0-9]*; do ac_seen="$ac_seen$ac_proc "; done
ac_count_oom
while read -r ac_key ac_value _; do
  case $ac_key in Uid:) ac_uid=$ac_value ;; Gid:) ac_gid=$ac_value ;; esac
done < /proc/$$/status
"""

_KILL = r"""
ac_tree=' ' ac_grew=1
while [ -n "$ac_grew" ]; do
  ac_grew=
  for ac_proc in /proc/[0-9]*; do
    ac_pid=${ac_proc#/proc/} ac_stat= ac_ours=
    case "$ac_tree $$ 1 " in *" $ac_pid "*) continue ;; esac
    while read -r ac_line; do ac_stat=$ac_line; done < $ac_proc/stat || continue
    set -- ${ac_stat##*) }
    case "$ac_tree$ac_parent " in *" $2 "*) ac_ours=1 ;; esac
    case $ac_tree in *" $4 "*) ac_ours=1 ;; esac
    [ -n "$ac_ours" ] || while read -r ac_line || [ -n "$ac_line" ]; do
      case $ac_line in *"$ac_mark"*) ac_ours=1; break ;; esac
    done < $ac_proc/environ
    [ -n "$ac_ours" ] || continue
    kill -STOP $ac_pid
    ac_tree="$ac_tree$ac_pid " ac_grew=1
  done
done
kill -KILL $ac_tree
"""


def quote(value: str | bytes) -> bytes:
    data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    return b"'" + data.replace(b"'", b"'\\''") + b"'"


def run(command: Command, mark: str) -> bytes:
    """Run a command in the foreground: a background job would inherit an ignored SIGINT."""
    variables = {**command.env, MARKER: mark}
    exports = b" ".join(quote(f"{name}={value}") for name, value in variables.items())
    script, feed, streams = command.script, b"", b"</dev/null"
    if len(script) > _MAX_ARGUMENT:
        feed, streams = b"printf %%s %b | " % quote(script), b"9<&0 </dev/null"
        script = b". /dev/fd/9"
    elif script.startswith((b"-", b"+")):
        script = b" " + script
    streams += b" 2>&1 3>&-" if command.merge_stderr else b" 2>&3 3>&-"
    shell = b'$ac_setsid "$ac_path" -c %b $ac_shell' % quote(script)
    steps = b"exec %b; cd %b && export %b && exec %b" % (
        streams,
        quote(command.cwd),
        exports,
        shell,
    )
    return b"%b( %b )\n" % (feed, steps)


def kill(parent: int, mark: str) -> bytes:
    """Kill the descendants of `parent`, their sessions, and whatever carries the mark.

    Each is stopped first, so that none can fork or lose its parent while the rest are sought.
    """
    return f"ac_parent={parent} ac_mark={MARKER}={mark}\n{{ {_KILL} }} 2>/dev/null\n".encode()


def read(path: str, most: int) -> bytes:
    return b"head -c %d < %b" % (most, quote(path))


def write(path: str, data: bytes, executable: bool) -> bytes:
    """The file is replaced, not opened: a link left there must not redirect the write."""
    escaped = _UNSAFE_FOR_PRINTF.sub(lambda match: b"\\%03o" % match[0][0], data)
    folder, file = quote(posixpath.dirname(path)), quote(path)
    create = b"mkdir -p %b && rm -f %b && printf '%b' > %b" % (folder, file, escaped, file)
    return create + b" && chmod %d %b" % (755 if executable else 644, file)


def probe(path: str) -> bytes:
    """Print the kind of `path`, and the nearest folder above it that exists, with its kind."""
    return (
        b"ac_target=%b\n" % quote(path)
        + rb"""
if [ -d "$ac_target" ]; then ac_kind=folder
elif [ ! -e "$ac_target" ]; then ac_kind=missing
elif [ ! -f "$ac_target" ]; then ac_kind=special
elif [ -r "$ac_target" ]; then ac_kind=file
else ac_kind=closed; fi
ac_above=${ac_target%/*}
while [ ! -e "${ac_above:-/}" ]; do ac_above=${ac_above%/*}; done
if [ ! -d "$ac_above/" ]; then ac_room=file
elif [ -w "$ac_above/" ]; then ac_room=open
else ac_room=closed; fi
printf '%s %s %s' $ac_kind $ac_room "${ac_above:-/}"
"""
    )
