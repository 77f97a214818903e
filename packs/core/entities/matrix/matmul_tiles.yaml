name: core/matmul_tiles
version: 1
summary: matmul through 32 x 32 tiles in workgroup memory
taxonomy: webir.kernel
implements: matmul
when: { dtype: f32, where: ["M >= 16", "N >= 16"] }
dispatch: ["(N + 31) / 32", "(M + 31) / 32", batch]
