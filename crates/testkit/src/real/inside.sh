# Usage: sh inside.sh COMMAND...
# Prepares new namespaces for kubelets, and runs COMMAND in them.
set -eu
ip link set lo up
for directory in /run /var/lib/cni; do mount --mkdir -t tmpfs tmpfs $directory; done
export TMPDIR=/run
# A container's volumes must pass from the kubelet's mounts to containerd's. None reaches the machine.
mount --make-shared /run

# Mounted again, each hierarchy shows the test's own control group as its root.
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  umount -R /sys/fs/cgroup
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mkdir /sys/fs/cgroup/test
  echo 0 >/sys/fs/cgroup/test/cgroup.procs
else
  hierarchies=$(grep -E '^\S+ /sys/fs/cgroup/\S+ cgroup2? ' /proc/mounts)
  echo "$hierarchies" | while read -r _ directory type options _; do
    umount "$directory"
    mount -t "$type" -o "$(echo "$options" | sed 's/,release_agent=[^,]*//')" "$type" "$directory"
  done
fi

# A kubelet would write these settings for the whole machine, unless it finds its own values.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

# This shell stays as process 1, to reap what containerd leaves behind.
"$@"
exit
