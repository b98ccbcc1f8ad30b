# After `make demo`:  cmake -S examples/c -B build/c && cmake --build build/c && build/c/game
cmake_minimum_required(VERSION 3.13...3.31)
project(game LANGUAGES C)

set(BUNDLE "${CMAKE_CURRENT_SOURCE_DIR}/../../demo-run/bundle" CACHE PATH "The model's bundle")
add_subdirectory("${BUNDLE}/c" affect)

add_executable(game main.c)
target_link_libraries(game PRIVATE affect::model)
