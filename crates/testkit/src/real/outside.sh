# Usage: sh outside.sh INSIDE_SCRIPT COMMAND...
# Runs COMMAND in new namespaces and in control groups of its own, and removes those groups afterwards.
set -eu
inside=$1
shift

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  # In cgroup v2, only the root may both hold processes and hand controllers down.
  groups=/sys/fs/cgroup/fairlead-$$
else
  groups=$(sed -e 's/^0::/0:unified:/' -e 's/name=//' /proc/self/cgroup | while IFS=: read -r _ hierarchy path; do
    if [ -d "/sys/fs/cgroup/$hierarchy$path" ]; then echo "/sys/fs/cgroup/$hierarchy${path%/}/fairlead-$$"; fi
  done)
fi
trap 'find $groups -depth -type d -delete' EXIT
trap 'exit 130' INT TERM
for group in $groups; do
  mkdir "$group"
  case $group in
    # A new cpuset has no processors and no memory.
    */cpuset/*) for file in cpuset.cpus cpuset.mems; do cat "$group/../$file" >"$group/$file"; done ;;
  esac
done

(
  for group in $groups; do echo 0 >"$group/cgroup.procs"; done
  exec setpriv --pdeathsig KILL \
    unshare --net --mount --pid --cgroup --fork --mount-proc --kill-child sh -c "$inside" sh "$@"
)
