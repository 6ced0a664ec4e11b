add_executable(lanewise-network main.cpp onednn_network.cpp record.cpp)
target_include_directories(lanewise-network PRIVATE ..)
target_link_libraries(lanewise-network PRIVATE resnet50_network lanewise_peer lanewise::onednn)
