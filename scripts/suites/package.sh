# The C API, and programs outside the checkout on the installed package, the .deb and a git URL.

need_packages binutils git pkg-config dpkg-dev file
build_targets src/all cli/all

make_work_folder
cd "$work" || exit
export OMP_WAIT_POLICY=passive

# expect_corner PROGRAM...
expect_corner() {
    local program
    for program in "$@"; do
        quietly "$program"
        grep -qx 'corner: 130' "$work/log" || die "$program printed:"$'\n'"$(cat "$work/log")"
    done
}

# expect_static PROGRAM...
expect_static() {
    expect_corner "$@"
    [[ $(readelf --dynamic "$@") != *liblanewise* ]] || die "not all static: $*"
}

# build_consumer FOLDER CMAKE_OPTION...
build_consumer() {
    quietly cmake -S consumer -B "$1" -G Ninja "${@:2}"
    quietly cmake --build "$1" --parallel "$jobs"
}

cp -r "$root/tests/package/consumer" .
cp "$root"/examples/convolution.{c,cpp} consumer

# The installation is moved, to show that no file in it knows its place.
quietly cmake --install "$build" --prefix "$work/before" --strip
mv before prefix
library=$(find "$work/prefix" -name liblanewise.so)
libdir=${library%/*}
quietly prefix/bin/lanewise info

bytes=$(stat --dereference --format %s "$library")
((bytes <= 3000000)) || die "the stripped library has $bytes bytes, but may have 3000000"
say "the stripped library has $bytes bytes"

nm --dynamic --defined-only --demangle "$library" | cut -d ' ' -f 3- >exported
grep -ohP '^LANEWISE_API [^(]*\b\Klanewise_\w+(?=\()' <(cat prefix/include/lanewise/c/*.h |
    sed -z 's/\(LANEWISE_API lanewise_status\)\n/\1 /g') | sort >declared
grep '^lanewise_' exported | sort | diff declared - || die "the C API's exports and headers differ"
# Of a C++ symbol, each name in front of the parameters must be one that the headers define.
cat prefix/include/lanewise/*.hpp | sed 's,//.*,,' | grep -oE '\w+' | grep -vxE 'State|std' | sort -u >public
strangers=$(grep -v '^lanewise_' exported |
    sed -E 's/^(typeinfo|typeinfo name|vtable) for //; s/[[(].*//' | grep -oE '\w+' | sort -u | comm -23 - public)
[[ -z $strangers ]] || die "the library exports more than its API:"$'\n'"$(grep -wF "$strangers" exported)"
say "it exports its API alone: $(wc -l <declared) C functions among $(wc -l <exported) symbols"

export PKG_CONFIG_PATH=$libdir/pkgconfig
read -ra cflags <<<"$(pkg-config --cflags lanewise)"
read -ra shared <<<"$(pkg-config --libs lanewise) -Wl,-rpath,$libdir"
read -ra static <<<"$(pkg-config --libs --static lanewise)"
c99=(cc -std=c99 -Wall -Wextra -Wpedantic -Werror "${cflags[@]}")
quietly "${c99[@]}" -c consumer/convolution.c -o c.o
quietly c++ -std=c++20 "${cflags[@]}" -c consumer/convolution.cpp -o cpp.o
quietly cc c.o "${shared[@]}" -o c_shared
quietly c++ cpp.o "${shared[@]}" -o cpp_shared
quietly cc c.o "${static[@]/#-llanewise/-l:liblanewise.a}" -o c_static
quietly c++ cpp.o "${static[@]/#-llanewise/-l:liblanewise.a}" -o cpp_static
expect_corner ./{c,cpp}_shared
expect_static ./{c,cpp}_static
say "pkg-config: C and C++, shared and static"

quietly "${c99[@]}" "$root/tests/c_api/rules_test.c" "${shared[@]}" -o rules
quietly ./rules
untested=$(nm --undefined-only --just-symbols rules | sort | comm -13 - declared)
[[ -z $untested ]] || die "tests/c_api/rules_test.c does not call:"$'\n'"$untested"
say "the C API keeps its rules"

build_consumer found -DLANGUAGES='C;CXX' -DCMAKE_PREFIX_PATH="$work/prefix"
expect_corner found/{c,cpp}_lanewise
expect_static found/{c,cpp}_static
say "find_package: C and C++, shared and static"

# This project has no C++, so the package must bring that runtime to the static link.
quietly cpack --config "$build/CPackConfig.cmake" -B deb -D CPACK_DEBIAN_COMPRESSION_TYPE=none
dpkg-deb --extract deb/lanewise_*.deb unpacked
[[ $(dpkg-deb --field deb/lanewise_*.deb Depends) == *libgomp1* ]] || die "the .deb lacks its dependencies"
build_consumer from_deb -DLANGUAGES=C -DCMAKE_PREFIX_PATH="$work/unpacked/usr"
expect_corner from_deb/c_lanewise
expect_static from_deb/c_static
deb_libdir=$work/unpacked/usr${libdir#"$work/prefix"}
diff -r prefix/include unpacked/usr/include
quietly c++ cpp.o -L"$deb_libdir" -Wl,-rpath,"$deb_libdir" -llanewise -o cpp_deb
expect_corner ./cpp_deb
say "the .deb: C and C++"

# The repository holds the working tree. Its clone is built with the flags and the relative paths of
# the checkout, so that ccache has every object. The clone must bring its build folder for that.
mkdir -p repository/build/release
touch repository/build/release/.keep
commit_parts CMakeLists.txt cmake include src
launcher="env;--chdir=$work/clone/build/release;CCACHE_BASEDIR=$work/clone;CCACHE_DEPEND=1"
launcher+=";CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime"
launcher+=";CCACHE_INODECACHE=1;ccache"
build_consumer fetched -DLANGUAGES='C;CXX' -DURL="file://$work/repository" -DCLONE="$work/clone" \
    -DLAUNCHER="$launcher" -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 \
    -DLANEWISE_WARNINGS_AS_ERRORS="${LANEWISE_WARNINGS_AS_ERRORS:-OFF}"
expect_static fetched/{c,cpp}_lanewise
flags=$(ninja -C fetched -t commands | grep -F consumer/convolution.)
[[ $flags != *' -W'* && $flags != *-fopenmp* ]] || die "Lanewise's flags reach its parent:"$'\n'"$flags"
say "FetchContent: C and C++"

if cmake fetched -DXBYAK_INCLUDE_DIR="$work" &>log || ! grep -q libxbyak-dev log; then
    die "a missing header should be named with its package, but:"$'\n'"$(cat log)"
fi
