name: core/sum_sixteens
version: 1
summary: sum with a row for each invocation, 16 elements at a time
taxonomy: webir.kernel
implements: sum
when: { dtype: f32, where: ["N % 16 == 0", "N <= 262144"] }
dispatch: ["(batch + 7) / 8"]
