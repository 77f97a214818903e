name: core/layer_norm_sixteens
version: 1
summary: layer_norm with a row for each invocation, 16 elements at a time
taxonomy: webir.kernel
implements: layer_norm
when: { dtype: f32, where: ["N % 16 == 0", "N <= 262144"] }
dispatch: ["(batch + 7) / 8"]
