/* A QEMU plugin that counts the guest's instructions.
 * When the guest makes a system call whose first argument is MARK, it prints the count so far.
 * QEMU's header is not packaged, so the little that is used of it is declared here.
 */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

struct block;
typedef void on_block(uint64_t id, struct block *block);
typedef void on_run(unsigned cpu, void *data);
typedef void on_call(uint64_t id, unsigned cpu, int64_t number, uint64_t first);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, on_block *callback);
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *block, on_run *callback, int flags, void *data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, on_call *callback);
size_t qemu_plugin_tb_n_insns(const struct block *block);

int qemu_plugin_version = VERSION;

static unsigned long long count;

static void ran(unsigned cpu, void *instructions) {
    if (cpu == 0) count += (uintptr_t)instructions;
}

static void translated(uint64_t id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, ran, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void called(uint64_t id, unsigned cpu, int64_t number, uint64_t first) {
    if (first == MARK) fprintf(stderr, "instructions %llu\n", count);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_cb(id, called);
    return 0;
}
