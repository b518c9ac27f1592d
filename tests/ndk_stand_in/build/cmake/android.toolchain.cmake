# Stands in for the NDK's toolchain file: reads the documented variables, and picks GNU's compiler.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ANDROID_ABI ANDROID_PLATFORM ANDROID_STL)
if(NOT ANDROID_PLATFORM MATCHES "^android-[0-9]+$" OR NOT ANDROID_STL STREQUAL "c++_shared")
  message(FATAL_ERROR "ANDROID_PLATFORM or ANDROID_STL is wrong")
endif()
set(compiler_arm64-v8a aarch64-linux-gnu-gcc)
set(compiler_armeabi-v7a arm-linux-gnueabihf-gcc)
set(compiler_x86_64 gcc)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${compiler_${ANDROID_ABI}})
set(CMAKE_C_STANDARD_LIBRARIES "-nostdlib") # bionic's libraries name no glibc
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
