#!/bin/bash
# Test devices in private user, network, mount and pid namespaces, where only loopback exists.
#
#   lab.sh setup          unpack Debian packages into $LAB; installs nothing
#   lab.sh serve RUN      run the devices until stdin closes, with their keys and logs in the folder RUN
#   lab.sh enter PID RUN COMMAND...    run a command in the lab that process PID serves
#   lab.sh phone PORT SOC [MILLIDEGREES]    inside: attach one more phone, with its own serial, disk and temperature
#
# Inside:
#   adb server 127.0.0.1:15037, with the phone 127.0.0.1:15555: a real adbd, mksh and toybox; it runs Arm programs too
#   sshd 127.0.0.1:2222, with the users `host` (native), `board` (arm64 Debian 12 under qemu) and `newboard` (Debian 13);
#   2223 has no SFTP
set -euo pipefail
ME=$(readlink -f "$0")
HERE=$(dirname "$ME")
HOST=${LAB:?set LAB to a folder for the packages}/host PHONE=$LAB/phone BOARD=$LAB/board NEWBOARD=$LAB/newboard
ADB_LIBS=/usr/lib/x86_64-linux-gnu/android
ADB_SETTINGS=(ANDROID_ADB_SERVER_PORT=15037 ADB_MDNS=0 ADB_USB=0 ADB_EMU=0)

fetch_armnn() {
  local both=(libarmnn-dev libarmnntfliteparser-dev)
  local old=("${both[@]}" libarmnn22 libarmnntfliteparser22 libarmnn-cpuref-backend22 libflatbuffers2)
  for arch in amd64 armhf; do "$HERE/debfetch.sh" bookworm $arch only "$LAB/armnn-20.08" "${old[@]}"; done
  "$HERE/debfetch.sh" bookworm arm64 only "$LAB/armnn-20.08" "${old[@]}" \
    libarmnn-{cpu,gpu}acc-backend22 libarmnnaclcommon22 libarm-compute20
  "$HERE/debfetch.sh" trixie arm64 deps "$LAB/armnn-23.08" "${both[@]}" libarmnn-cpu{ref,acc}-backend33
}

setup() {
  local fetch=$HERE/debfetch.sh
  "$fetch" bookworm amd64 only "$HOST" openssh-server openssh-sftp-server libwrap0 mksh toybox qemu-user-static
  "$fetch" trixie amd64 only "$HOST" libonnxruntime-dev
  "$fetch" bookworm-backports amd64 deps "$PHONE" -t bookworm-backports adbd libcrypt1
  "$fetch" bookworm arm64 only "$PHONE" libc6 libstdc++6 libgcc-s1
  "$fetch" bookworm armhf only "$PHONE" libc6 libstdc++6 libgcc-s1
  "$fetch" bookworm arm64 deps "$BOARD" dash coreutils findutils tar python3 libgomp1 libstdc++6 libc6-dev
  "$fetch" trixie arm64 deps "$NEWBOARD" base-files dash coreutils findutils tar libstdc++6
  fetch_armnn
  # Debian 12's own Vulkan driver for the CPU is too old for LiteRT.
  "$fetch" bookworm-backports amd64 only "$LAB/vulkan" -t bookworm-backports mesa-vulkan-drivers
  mkdir -p "$PHONE"/{system/bin,data/local/tmp,bin} {"$BOARD","$NEWBOARD"}/{tmp,home/board} \
    {"$PHONE","$BOARD","$NEWBOARD"}/{dev,proc,sys}
  cp "$HOST"/bin/{mksh,toybox} "$PHONE/system/bin/"
  ln -sf mksh "$PHONE/system/bin/sh"
  ln -sf ../system/bin/mksh "$PHONE/bin/sh"
  for tool in $("$HOST/bin/toybox"); do ln -sf toybox "$PHONE/system/bin/$tool"; done
  cat > "$PHONE/system/bin/getprop" <<'X'
#!/system/bin/sh
while IFS== read -r key value; do
  case $1 in "") echo "[$key]: [$value]" ;; "$key") echo "$value" ;; esac
done < /system/build.prop
X
  chmod +x "$PHONE/system/bin/getprop"
  printf '%s\n' ro.product.cpu.abilist=arm64-v8a,armeabi-v7a,x86_64 ro.product.model=edgelab \
    ro.build.version.sdk=34 ro.soc.model=LAB1 ro.serialno=0123456 ro.build.fingerprint=edgelab/1 > "$PHONE/system/build.prop"
  echo 'root:x:0:0::/:/system/bin/sh' > "$PHONE/etc/passwd"
  echo root:x:0: > "$PHONE/etc/group"
  echo 'root:x:0:0::/home/board:/bin/sh' | tee "$NEWBOARD/etc/passwd" > "$BOARD/etc/passwd"
  echo fedcba9876543210fedcba9876543210 > "$NEWBOARD/etc/machine-id"
  echo 0123456789abcdef0123456789abcdef > "$BOARD/etc/machine-id"
  g++ -std=c++17 -shared -fPIC -o "$PHONE/system/shim.so" "$HERE/adbd_shim.cpp" "$PHONE$ADB_LIBS/libbase.so.0" \
    -Wl,-rpath,$ADB_LIBS
}

# Whatever a test can change is a mount of this lab's own, so that several labs can share the packages.
mount_devices() {
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc # a private instance, from Linux 6.7
  for arch in aarch64 arm; do
    sed "s#:/usr/libexec/qemu-binfmt/[^:]*:.*#:$HOST/usr/bin/qemu-$arch-static:F#" \
      "$HOST/usr/lib/binfmt.d/qemu-$arch.conf" > /proc/sys/fs/binfmt_misc/register
  done
  for folder in "$PHONE/data/local/tmp" {"$BOARD","$NEWBOARD"}/home/board {"$PHONE","$BOARD","$NEWBOARD"}/{dev,sys}; do
    mount -t tmpfs tmpfs "$folder"
  done
  for root in "$PHONE" "$BOARD" "$NEWBOARD"; do
    mount -t proc proc "$root/proc"
    for name in null zero urandom; do touch "$root/dev/$name" && mount --bind "/dev/$name" "$root/dev/$name"; done
    local cpu=$root/sys/devices/system/cpu # ONNX Runtime reads these
    mkdir -p "$cpu"
    for name in possible present online; do echo 0-1 > "$cpu/$name"; done
    echo 255 > "$cpu/kernel_max"
  done
  # qemu shows the host's. This one tells of fp16, and its implementer is qemu's own.
  printf 'processor\t: %s\nFeatures\t: fp asimd fphp asimdhp asimddp\nCPU implementer\t: 0x00\nCPU part\t: 0xd0b\n\n' 0 1 \
    > "$RUN/cpuinfo"
  mount --bind "$RUN/cpuinfo" "$NEWBOARD/proc/cpuinfo"
}

wait_for_port() { until ss -Hltn | grep -q ":$1 "; do sleep .05; done; }

start_phone() {
  local port=$1
  phone() { env -i PATH=/system/bin /usr/sbin/chroot "$PHONE" /system/bin/env LD_PRELOAD=/system/shim.so "$@"; }
  # Without the shim adbd would also listen on vsock, and the loader only warns when a preload fails.
  [ "$(phone /system/bin/printenv LAB_SHIM)" = ok ]
  phone ADBD_PORT="$port" /usr/lib/android-sdk/platform-tools/adbd &
  wait_for_port "$port"
  env "${ADB_SETTINGS[@]}" HOME="$RUN/home" TMPDIR="$RUN" sh -ec \
    '"$ADB" start-server; "$ADB" connect "$0"; "$ADB" -s "$0" wait-for-device' "127.0.0.1:$port"
}

# In a mount namespace of its own.
start_another_phone() {
  sed "s/^ro.serialno=.*/ro.serialno=$1/; s/^ro.soc.model=.*/ro.soc.model=$2/" "$PHONE/system/build.prop" > "$RUN/$1.prop"
  mount --bind "$RUN/$1.prop" "$PHONE/system/build.prop"
  local zone=$PHONE/sys/class/thermal/thermal_zone0
  mkdir -p "$PHONE/sys/class"
  for folder in data/local/tmp sys/class; do mount -t tmpfs tmpfs "$PHONE/$folder"; done
  mkdir -p "$zone"
  echo cpu > "$zone/type"
  echo "${3:-30000}" > "$zone/temp"
  start_phone "$1"
}

start_sshd() {
  for key in hostkey id authority; do ssh-keygen -qt ed25519 -N '' -f "$RUN/$key"; done
  ssh-keygen -qt ecdsa -N '' -f "$RUN/second_hostkey"
  ssh-keygen -q -s "$RUN/authority" -h -I lab -n 127.0.0.1 "$RUN/hostkey.pub"
  for port in 2222 2223; do echo "[127.0.0.1]:$port $(cat "$RUN/hostkey.pub")"; done > "$RUN/known_hosts"
  cat > "$RUN/ssh_config" <<X
Host board
  User board
Host newboard
  User newboard
Host *
  HostName 127.0.0.1
  Port 2223
  User host
  IdentityFile $RUN/id
  IdentityAgent none
  UserKnownHostsFile $RUN/known_hosts
X
  for board in board newboard; do
    cat > "$RUN/$board-sh" <<X
#!/bin/sh
echo 'Welcome to the board'
HOME=/home/board QEMU_CPU=cortex-a76 exec unshare -r --root='$LAB/$board' --wd=/home/board /bin/sh "\$@"
X
    chmod +x "$RUN/$board-sh"
  done
  cat > "$RUN/passwd" <<X
root:x:0:0::$RUN/home:/bin/sh
host:$(perl -e 'print crypt("lab password", q($6$lab))'):1000:1000::$RUN/home:/bin/sh
board:x:1000:1000::/:$RUN/board-sh
newboard:x:1000:1000::/:$RUN/newboard-sh
X
  echo host:x:1000: > "$RUN/group"
  mount --bind "$RUN/passwd" /etc/passwd
  mount --bind "$RUN/group" /etc/group
  # As a user other than root, sshd needs no account and no folder of its own.
  sshd() {
    LD_LIBRARY_PATH=$HOST/usr/lib/x86_64-linux-gnu unshare --map-user=1000 --map-group=1000 "$HOST/usr/sbin/sshd" \
      -D -e -f /dev/null -h "$RUN/hostkey" -h "$RUN/second_hostkey" -c "$RUN/hostkey-cert.pub" -o PidFile=none \
      -o "AuthorizedKeysFile $RUN/id.pub" -o StrictModes=no -o UsePAM=no "$@"
  }
  sshd -o ListenAddress=127.0.0.1:2222 -o "Subsystem sftp $HOST/usr/lib/openssh/sftp-server" &
  sshd -o ListenAddress=127.0.0.1:2223 &
  wait_for_port 2222
  wait_for_port 2223
}

case $1 in
setup) setup ;;
serve) exec unshare -Urnmpf --mount-proc --kill-child "$ME" inside "$2" ;;
inside)
  [ $$ = 1 ] # never outside the namespaces
  RUN=$2
  mkdir -p "$RUN/home"
  ip link set lo up
  { mount_devices; start_phone 15555; start_sshd; } >&2
  echo ready
  read -r _ || true ;;
phone) exec unshare -m "$ME" phone-inside "${@:2}" ;;
phone-inside)
  RUN=${LAB_RUN:?only inside a lab}
  start_another_phone "${@:2}" >> "$RUN/log" 2>&1 ;;
enter)
  init=$(cat "/proc/$2/task/$2/children")
  exec nsenter -t "${init% }" -U -n -m -p --preserve-credentials --wd="$PWD" \
    env "${ADB_SETTINGS[@]}" HOME="$3/home" LAB_RUN="$3" "${@:4}" ;;
esac
