# Usage: bash isolate.sh STATE_DIR CLIENT
#
# Holds open a throwaway host's mount namespace until standard input closes. In it, changes to /etc, /opt and /var/lib
# land in STATE_DIR, and the client is /opt/client/claude, where every user can run it. Needs root.
set -euo pipefail

exec unshare --mount bash -ec '
  mount -t tmpfs tmpfs "$1"   # an overlay cannot keep its changes on another overlay, such as the disk of a container
  mkdir -m 755 "$1/client" "$1/policy"
  touch "$1/client/claude"
  mount --bind "$2" "$1/client/claude"
  if [ -f "${2%/*}/package.json" ]; then cp "${2%/*}/package.json" "$1/client"; fi   # the agent reads its version
  for folder in /etc /opt /var/lib; do
    mkdir -p -m 755 "$1$folder"/{upper,work}
    mount -t overlay overlay -o "lowerdir=$folder,upperdir=$1$folder/upper,workdir=$1$folder/work" "$folder"
  done
  mkdir -p /opt/client /etc/claude-code
  mount --rbind "$1/client" /opt/client
  mount --bind "$1/policy" /etc/claude-code
  echo ready
  exec cat' isolate "$@"
