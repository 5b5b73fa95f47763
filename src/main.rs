fn main() -> std::process::ExitCode {
    // SAFETY: no other thread exists yet. ONNX Runtime reads this when it loads.
    unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    suvnode::cli::main()
}
