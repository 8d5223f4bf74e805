# The AVX-512 kernels' tests, for a machine that lacks it: Bochs boots Linux on an emulated Skylake.
# shellcheck shell=bash

if [[ $(uname -m) != x86_64 ]] || ! grep -qx ID=debian /etc/os-release; then
  echo "skipped: the emulator is set up for Debian on x86-64"
  return
fi
build_tests conformance_tests core_tests
need avx512
guest=$ROOT/build/avx512
rm -rf "$guest"/{root,console,disc.img*}
mkdir -p "$guest/root" "$guest/disc"
if [[ ! -f $guest/disc/vmlinuz ]]; then
  kernel=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: //p')
  (cd "$guest" && apt-get download -qq -o "APT::Sandbox::User=$(id -un)" "$kernel")
  dpkg-deb --fsys-tarfile "$guest/$kernel"_*.deb | tar -xO --wildcards './boot/vmlinuz*' >"$guest/disc/vmlinuz"
fi

cp /bin/busybox "$BUILD"/bin/{conformance,core}_tests "$guest/root"
ldd "$BUILD"/bin/{conformance,core}_tests | grep -o '/lib[^ ]*' | sort -u |
  xargs cp -L --parents -t "$guest/root"
cat >"$guest/root/init" <<'END'
#!/busybox sh
/conformance_tests --gtest_color=no --gtest_filter='*/Avx512' &&
  /core_tests --gtest_color=no --gtest_filter='Kernels.*' && echo "all passed"
/busybox sleep 1
/busybox poweroff -f
END
chmod +x "$guest/root/init"
(cd "$guest/root" && find . | cpio --quiet -o -H newc) >"$guest/disc/initrd"
# Bochs misreports the size of the compact XSAVE area, for which Linux would turn AVX off.
echo "default /vmlinuz initrd=/initrd console=ttyS0,115200 quiet mitigations=off clearcpuid=xsavec,xsaves,pku" \
  >"$guest/disc/syslinux.cfg"
mformat -C -t 200 -h 16 -s 63 -i "$guest/disc.img"
syslinux --install "$guest/disc.img"
mcopy -i "$guest/disc.img" "$guest"/disc/* ::

cat >"$guest/bochsrc" <<'END'
display_library: term
cpu: model=corei7_skylake_x, ips=200000000
megs: 1024
log: log
panic: action=fatal
sound: driver=dummy
ata0-master: type=disk, path=disc.img, cylinders=200, heads=16, spt=63
boot: disk
com1: enabled=1, mode=file, dev=console
END
# Debian's build starts in its debugger, and a guest that powers off gives the status 1.
(cd "$guest" && echo continue | TERM=dumb timeout 3000 bochs -q -f bochsrc >screen 2>&1) || true
cat "$guest/console"
if grep -q SKIPPED "$guest/console" || ! grep -q "all passed" "$guest/console"; then
  die "the AVX-512 tests failed or did not run; see $guest/screen"
fi
