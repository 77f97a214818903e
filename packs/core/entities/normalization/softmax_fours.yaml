name: core/softmax_fours
version: 1
summary: softmax with a row for each invocation, four elements at a time, and the device's own exp
taxonomy: webir.kernel
implements: softmax
when: { dtype: f32, where: ["N % 4 == 0", "N <= 65536"] }
dispatch: ["(batch + 15) / 16"]
