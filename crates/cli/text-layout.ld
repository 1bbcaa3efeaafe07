/* Puts code that runs together side by side. Linux makes the neighbours of each page that runs resident too, so a
   process with one role would otherwise hold most of the binary. A function goes to the first pattern that matches. */
SECTIONS {
  .text.grouped : {
    /* The compiler merges destructors that are alike, so every role calls some that bear another role's name */
    *(.text.*drop_in_place*)
    /* Only at start-up, for the kubeconfig */
    *(.text.*serde_saphyr*)
    /* Only for an object that does not decode */
    *(.text.*serde_path_to_error*)
    /* Commands */
    *(.text.*fairlead_testkit* .text.*clap_complete* .text.*schemars*)
    *(.text.*fairlead_dashboard* .text.*openidconnect* .text.*oauth2* .text.*num_bigint_dig*)
    *(.text.*fairlead_oncall*)
    /* Roles, and what only they use */
    *(.text.*fairlead_notify*)
    *(.text.*fairlead_fleet* .text.*fairlead_tunnel* .text.*tungstenite*)
    *(.text.*fairlead_rollout* .text.*fairlead_oci* .text.*fairlead_schedule* .text.*fairlead_flux*)
    *(.text.*async_nats*)
    *(.text.*_3cel* .text.*antlr* .text.*mlua*)
    *(.text.*fairlead_agent* .text.*fairlead_evaluate* .text.*fairlead_sveltos*)
    *(.text.*fairlead_reload*)
    *(.text.*fairlead_api* .text.*fairlead_health*)
    *(.text.*fairlead_cli*)
    *(.text.*reqwest*)
  }
} INSERT AFTER .text;
