name: core/softmax_sixteens
version: 1
summary: softmax with a row for each invocation, 16 elements at a time, and the device's own exp
taxonomy: webir.kernel
implements: softmax
when: { dtype: f32, where: ["N % 16 == 0", "N <= 262144"] }
dispatch: ["(batch + 7) / 8"]
