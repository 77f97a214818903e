name: core/matmul_registers
version: 1
summary: matmul with 16 x 8 outputs in each invocation's registers, and no barrier
taxonomy: webir.kernel
implements: matmul
when: { dtype: f32, where: ["M >= 8", "N >= 16"] }
dispatch: ["(N + 63) / 64", "(M + 15) / 16", batch]
