# Builds each program as the code that it stands for builds, and knows Farside only as NVSHMEM_HOME.
# In an empty folder:    make -f SOURCE/test/gpu/users/Makefile NVSHMEM_HOME=PREFIX

here := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
NVCC = nvcc
MPICXX = mpic++
CMAKE = cmake
OPTIMISE = -O3
ARCH := $(or $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>&1 | sed -n '1s/^\([0-9]*\)\.\([0-9]\)$$/\1\2/p'),75)
CUDA_HOME := $(dir $(realpath $(shell command -v $(NVCC))))..

includes = -I$(NVSHMEM_HOME)/include -I$(CUDA_HOME)/include -MD -MP
nvcc = $(NVCC) -ccbin=$(MPICXX) -arch=sm_$(ARCH) -Xcompiler=-fPIC $(OPTIMISE) $(flags)
compile = $(nvcc) -std=c++17 $(includes) $(NVCCFLAGS) -c $< -o $@
link = $(nvcc) $^ -o $@ -L$(NVSHMEM_HOME)/lib

# The three ways to build device code, and the two sets of library names.
modes = whole rdc lto
whole =
rdc = -rdc=true
lto = -rdc=true -dlto
one = -lnvshmem
two = -lnvshmem_host -lnvshmem_device
# Some toolkits come without NVML's stub.
driver = -lcuda $(if $(wildcard $(CUDA_HOME)/lib64/stubs/libnvidia-ml.so),-lnvidia-ml)

.PHONY: all sources package
.SECONDARY:
.SUFFIXES:

all: kokkos package quda gromacs petsc jacobi jacobi_lto groups libraries plugin_with_plain_unit.so \
     $(foreach mode,$(modes),ring_one_$(mode) ring_two_$(mode) plugin_static_$(mode).so plugin_shared_$(mode).so)

# Each source once, for a machine that cannot run them. nvcc's pass for the device reads the host's code too.
sources: $(patsubst $(here)%.cpp,%.o,$(wildcard $(here)*.cpp)) \
         $(patsubst $(here)%.cu,%.ptx,$(filter-out %/ring_next.cu %/plain_unit.cu,$(wildcard $(here)*.cu)))

%.ptx: $(here)%.cu
	$(nvcc) -std=c++17 $(includes) $(NVCCFLAGS) -ptx $< -o $@

%.o: $(here)%.cpp
	$(MPICXX) -std=c++17 -Wall -Wextra $(includes) $(CXXFLAGS) -c $< -o $@

define rules_for_mode
ring_$1 = ring.$1.o $(if $($1),ring_next.$1.o)
%.$1.o: $(here)%.cu
	$$(compile) $($1)
%.renamed.$1.o: $(here)%.cu
	$$(compile) $($1) -Dpass_ring=pass_ring_$1 -Dnext_pe=next_pe_$1
endef
$(foreach mode,$(modes),$(eval $(call rules_for_mode,$(mode))))

libquda.so: quda_dslash.rdc.o
	$(link) -shared $(rdc) $(one)
quda: quda.o libquda.so
	$(link) $(one)

libgromacs.so: gromacs_halo.lto.o
	$(link) -shared $(lto) $(two) $(driver)
gromacs: gromacs.o $(ring_lto) libgromacs.so
	$(link) $(lto) $(two) $(driver)

petsc: petsc.rdc.o
	$(link) $(rdc) $(NVSHMEM_HOME)/lib/libnvshmem.a -lcuda

kokkos.rdc.o kokkos.ptx: flags = --extended-lambda
kokkos: kokkos.rdc.o
	$(link) $(rdc) $(one)

jacobi: jacobi.rdc.o
	$(link) $(one) -lcudart -ldl $(driver)
jacobi_lto jacobi.lto.o: flags = -maxrregcount=32
jacobi_lto: jacobi.lto.o
	$(link) -dlto $(one) -lcudart -ldl $(driver)

groups: groups.whole.o
	$(link) $(one)

libraries: libraries.o $(ring_whole) $(modes:%=libring_%.so)
	$(link) $(two) -ldl

plugin_with_plain_unit.so: $(ring_rdc) plain_unit.rdc.o
	$(link) -shared $(rdc) $(two)

package:
	$(CMAKE) -S $(here)package -B package --log-level=WARNING -DNVSHMEM_ROOT=$(NVSHMEM_HOME) \
	    -DCMAKE_CUDA_COMPILER=$(NVCC) -DCMAKE_CUDA_ARCHITECTURES=$(ARCH) -G 'Unix Makefiles'
	+$(CMAKE) --build package

.SECONDEXPANSION:
$(modes:%=ring_one_%): ring_one_%: ring_main.o $$(ring_$$*)
	$(link) $($*) $(one)
$(modes:%=ring_two_%): ring_two_%: ring_main.o $$(ring_$$*)
	$(link) $($*) $(two)
libring_%.so: $$(subst .$$*,.renamed.$$*,$$(ring_$$*))
	$(link) -shared $($*) $(two)
plugin_static_%.so: $$(ring_$$*)
	$(link) -shared $($*) $(one)
plugin_shared_%.so: $$(ring_$$*)
	$(link) -shared $($*) $(two) -cudart=shared

# So that make never looks for a way to build these.
%.d: ;
-include $(wildcard *.d)
