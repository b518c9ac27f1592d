# What a device says of itself, as lines of NAME=VALUE. For any POSIX shell, and mostly with its built-ins,
# since a small board takes long to start a program. None of it writes anything.

show() {
  for file; do
    [ -r "$file" ] && while IFS= read -r line || [ -n "$line" ]; do echo "$file=$line"; done < "$file"
  done
}

label() { while IFS= read -r line; do echo "$1=$line"; done; }

hardware() {
  uname -srmn | label uname
  cat /proc/cpuinfo | label cpuinfo
  show /proc/self/status /proc/sys/kernel/arch /etc/machine-id /proc/device-tree/model /proc/device-tree/serial-number \
    /sys/block/mmcblk0/device/cid /sys/devices/soc0/machine /sys/devices/soc0/soc_id /sys/devices/system/cpu/online \
    /sys/devices/system/cpu/cpu[0-9]*/cpu_capacity /sys/devices/system/cpu/cpu[0-9]*/cpufreq/cpuinfo_max_freq
}

# $1 is the folder that the manifest states, if any.
software() {
  while read -r name size _; do [ "$name" = KernelPageSize: ] && echo "page_kb=$size" && break; done < /proc/self/smaps
  if [ -x /system/bin/getprop ]; then
    getprop | label property
    folder=${1:-/data/local/tmp}
  else
    od -An -tu1 -j18 -N1 /bin/sh | label elf_machine
    for libc in /lib/*/libc.so.6 /lib64/libc.so.6 /lib/libc.so.6; do [ -x "$libc" ] && "$libc"; done | label libc
    python3 -ISc 'import sys; print(*sys.version_info[:2], sep=".")' | label python
    folder=${1:-$HOME/.cache}
  fi
  case $folder in /*) ;; *) folder=$HOME/${folder#\~/} ;; esac
  echo "folder=$folder"
  while [ ! -d "$folder/" ]; do folder=${folder%/*}; done
  df -Pk "$folder/" | label df
}

conditions() {
  show /sys/class/thermal/thermal_zone*/type /sys/class/thermal/thermal_zone*/temp \
    /sys/class/thermal/cooling_device*/type /sys/class/thermal/cooling_device*/cur_state \
    /sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_cur_freq /sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_max_freq
  for file in /sys/devices/platform/*/*:firmware/get_throttled; do [ -r "$file" ] && label pi_flags < "$file"; done
  [ -x /system/bin/dumpsys ] && dumpsys thermalservice | label thermalservice
}
